"""Where a Markov chain goes, how long it takes, and where it spends its time.

Functions take a `MarkovChain` or anything that makes one. Results by state are arrays in the order
of `chain.states` that also carry the labels. `start=` overrides the chain's own start.
"""

from banach.analysis.chains.classes import (
    absorbing_states,
    communicating_classes,
    is_ergodic,
    is_irreducible,
    period,
    recurrent_classes,
    transient_classes,
    transient_states,
)
from banach.analysis.chains.hitting import (
    absorption_probabilities,
    absorption_times,
    hitting_probabilities,
    hitting_times,
)
from banach.analysis.chains.limits import long_run, stationary, stationary_distributions
from banach.analysis.chains.mixing import mixing_time
from banach.analysis.chains.paths import episode_log_probability, log_probability, simulate
from banach.analysis.chains.policies import marginals, pair_occupancy, under
from banach.analysis.chains.spectrum import spectral_gap
from banach.analysis.chains.steps import distribution, occupancy
from banach.analysis.chains.summary import summarize
from banach.formats.tables.chain import from_table
from banach.models.build.sequences import from_sequences

__all__ = [
    "absorbing_states",
    "absorption_probabilities",
    "absorption_times",
    "communicating_classes",
    "distribution",
    "episode_log_probability",
    "from_sequences",
    "from_table",
    "hitting_probabilities",
    "hitting_times",
    "is_ergodic",
    "is_irreducible",
    "log_probability",
    "long_run",
    "marginals",
    "mixing_time",
    "occupancy",
    "pair_occupancy",
    "period",
    "recurrent_classes",
    "simulate",
    "spectral_gap",
    "stationary",
    "stationary_distributions",
    "summarize",
    "transient_classes",
    "transient_states",
    "under",
]
