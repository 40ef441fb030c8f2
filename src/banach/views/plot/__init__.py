"""Pictures of models, solutions, chains and runs.

Each function draws on `ax`, or on a new figure, and returns the Matplotlib axes.
"""

from banach.extras import require

require("matplotlib", "plot")

from banach.views.plot.amounts import by_state, empowerment, occupancy, stationary  # noqa: E402
from banach.views.plot.beliefs import alpha_vectors  # noqa: E402
from banach.views.plot.convergence import bounds  # noqa: E402
from banach.views.plot.curves import learning, regret, trajectories  # noqa: E402
from banach.views.plot.graphs import graph  # noqa: E402
from banach.views.plot.policies import overview, policy_map, values  # noqa: E402

__all__ = [
    "alpha_vectors",
    "bounds",
    "by_state",
    "empowerment",
    "graph",
    "learning",
    "occupancy",
    "overview",
    "policy_map",
    "regret",
    "stationary",
    "trajectories",
    "values",
]
