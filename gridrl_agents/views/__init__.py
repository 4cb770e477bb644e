"""Every still picture: worlds, runs, solutions and charts. matplotlib is loaded at the first picture."""

import lazy_loader

# The charts need the studies, which a picture of a grid should not have to wait for.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
