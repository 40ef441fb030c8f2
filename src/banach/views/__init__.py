"""Results laid out for people."""

import lazy_loader

__getattr__ = lazy_loader.attach(__name__, ["plot"])[0]  # for `banach` to export
