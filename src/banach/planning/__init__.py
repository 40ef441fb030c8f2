"""Answers from a model: solve, evaluate and certify."""

import lazy_loader

__getattr__ = lazy_loader.attach(__name__, ["textbook"])[0]  # for `banach` to export
