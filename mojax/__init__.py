"""A JAX-native population trainer for multi-objective reinforcement learning.

Names are imported on first use, so that each part loads only the libraries that it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
