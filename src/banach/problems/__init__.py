"""Ready-made models. Each is a function of a few parameters, and short enough to copy and adapt."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
