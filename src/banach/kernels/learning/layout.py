"""One run of a tabular learner, in three arrays.

- A *lane* is a record of its settings and of where it has got to.
- A *table* has the rows named below, and a column for each *cell*: a pair, or under a horizon a
  pair with some number of steps left. What belongs to a state is kept in its first cell.
- A *buffer* has a row for each recent step, if anything needs them.

Rewards are to be maximised. An action that turns out not to be allowed has the value -inf.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from banach.kernels.casts import at

Lane: TypeAlias = Any
Lanes: TypeAlias = NDArray[np.void]

# The rows of a table. The last two are scratch space, which each rule names for itself.
VALUE, VISITS, ARRIVALS, PLAN, FIRST, SECOND = map(at, range(6))

# The columns of a buffer.
CELL, REWARD, SUCCESSOR, OVER = map(at, range(4))

# Update rules.
Q_LEARNING, SARSA, EXPECTED_SARSA, DOUBLE_Q, TD, TD_LAMBDA, MONTE_CARLO, NO_UPDATE = range(8)

# Ways to choose. `PLAN` holds action values for `PLANNED`, and cumulative chances for `GIVEN`.
EPSILON_GREEDY, BOLTZMANN, COUNT_BONUS, PLANNED, GIVEN = range(5)

_DECAY = np.dtype([(name, np.float64) for name in ("start", "end", "visits", "power")])
_WHOLE = (
    *("rule", "explorer", "every_visit", "recording", "episode_steps", "key"),
    *("stage_cells", "first_offset"),  # both 0 without a horizon
    *("step", "episodes", "age", "offset", "node", "cell", "filled", "traced"),
    *("taken", "reached"),
)
_REAL = ("discount", "trace_decay", "weight", "gained", "collected", "returns", "rewards", "paid")

LANE = np.dtype(
    [
        *((name, np.uint64) for name in _WHOLE),
        *((name, np.float64) for name in _REAL),
        ("step_size", _DECAY),
        ("exploration", _DECAY),
    ],
    align=True,
)
"""`node` is the current state's first cell, and `cell` the action about to be taken. `gained` and
`collected` sum this episode's rewards with and without `weight`; `returns` and `rewards` sum those
over the episodes that are over. The latest step took the pair `taken`, was `paid`, and `reached` a
state."""
