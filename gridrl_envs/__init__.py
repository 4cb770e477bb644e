"""Grid worlds as Gymnasium environments."""
