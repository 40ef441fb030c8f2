"""Pictures of models, solutions, chains and runs.

Each function draws on `ax`, or on a new figure, and returns the Matplotlib axes.
"""

import lazy_loader

from banach.extras import require

require("matplotlib", "plot")
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
