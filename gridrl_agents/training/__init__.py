"""Running algorithms on envs. loop.py is the training loop, and train.py the way in."""
