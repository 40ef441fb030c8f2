"""Sequential decisions under uncertainty, solved with proven error bounds.

Names are imported on first use, so that `banach --help` does not wait for NumPy and Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from banach.errors import ModelError as ModelError

_HOMES = {
    "AlphaPolicy": "models.alpha",
    "Average": "models.objectives",
    "BeliefSolution": "planning.beliefs.solution",
    "ComputedMDP": "models.computed.model",
    "Controller": "models.controller",
    "Discounted": "models.objectives",
    "FiniteHorizon": "models.objectives",
    "MDP": "models.mdp",
    "MarkovChain": "models.chain",
    "ModelError": "errors",
    "NotConverged": "errors",
    "POMDP": "models.pomdp",
    "Policy": "models.policy",
    "Solution": "planning.solution",
    "StagedPolicy": "models.policy",
    "StochasticPolicy": "models.policy",
    "Total": "models.objectives",
    "certify": "planning.api",
    "evaluate": "planning.api",
    "from_arrays": "models.arrays",
    "from_function": "models.function",
    "from_gymnasium": "formats.gymnasium",
    "from_logs": "formats.logs",
    "from_pairs": "models.pairs",
    "from_step": "models.computed.model",
    "from_table": "formats.table",
    "load": "formats.files",
    "memory_needed": "planning.footprint",
    "report": "views.pages.report",
    "save": "formats.files",
    "simulate": "learn.simulation",
    "solve": "planning.api",
    "to_gymnasium": "sampling.environment",
}
_MODULES = {
    "chains": "analysis.chains",
    "information": "analysis.information",
    "lab": "lab",
    "learn": "learn",
    "plot": "views.plot",
    "problems": "problems",
    "textbook": "planning.textbook",
}
# Without `plot`, which `help` and `import *` would load though its extra may be missing.
__all__ = [*_HOMES, *(name for name in _MODULES if name != "plot")]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        found = import_module(f"banach.{_MODULES[name]}")
    elif name in _HOMES:
        found = getattr(import_module(f"banach.{_HOMES[name]}"), name)
    else:
        raise AttributeError(f"module 'banach' has no attribute {name!r}")
    globals()[name] = found
    return found


def __dir__() -> list[str]:
    return __all__
