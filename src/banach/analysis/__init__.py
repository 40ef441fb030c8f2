"""Markov chains and information measures."""

import lazy_loader

__getattr__ = lazy_loader.attach(__name__, ["chains", "information"])[0]  # for `banach` to export
