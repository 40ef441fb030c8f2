"""Planning over beliefs, for POMDPs."""

import lazy_loader

__getattr__ = lazy_loader.attach(__name__, ["baselines"])[0]  # for `banach` to export
