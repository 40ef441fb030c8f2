"""Where a Markov chain goes, how long it takes, and where it spends its time.

Functions take a `MarkovChain` or anything that makes one. Results by state are arrays in the order
of `chain.states` that also carry the labels. `start=` overrides the chain's own start.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
