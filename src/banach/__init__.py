"""Sequential decisions under uncertainty, solved with proven error bounds.

Names are imported on first use, so that `banach --help` does not wait for NumPy and Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors, type checkers and the API reference
    from banach import lab as lab
    from banach import learn as learn
    from banach import problems as problems
    from banach.analysis import chains as chains
    from banach.analysis import information as information
    from banach.errors import ModelError as ModelError
    from banach.errors import NotConverged as NotConverged
    from banach.formats.files import load as load
    from banach.formats.files import save as save
    from banach.formats.gymnasium import from_gymnasium as from_gymnasium
    from banach.formats.tables.logs import from_logs as from_logs
    from banach.formats.tables.mdp import from_table as from_table
    from banach.learn.simulation import simulate as simulate
    from banach.models.build.arrays import from_arrays as from_arrays
    from banach.models.build.function import from_function as from_function
    from banach.models.build.pairs import from_pairs as from_pairs
    from banach.models.chain import MarkovChain as MarkovChain
    from banach.models.computed.model import ComputedMDP as ComputedMDP
    from banach.models.computed.model import from_step as from_step
    from banach.models.mdp import MDP as MDP
    from banach.models.objectives import Average as Average
    from banach.models.objectives import Discounted as Discounted
    from banach.models.objectives import FiniteHorizon as FiniteHorizon
    from banach.models.objectives import Total as Total
    from banach.models.policies.policy import Policy as Policy
    from banach.models.policies.policy import StagedPolicy as StagedPolicy
    from banach.models.policies.policy import StochasticPolicy as StochasticPolicy
    from banach.models.pomdp.alpha import AlphaPolicy as AlphaPolicy
    from banach.models.pomdp.controller import Controller as Controller
    from banach.models.pomdp.model import POMDP as POMDP
    from banach.planning import textbook as textbook
    from banach.planning.api import certify as certify
    from banach.planning.api import evaluate as evaluate
    from banach.planning.api import solve as solve
    from banach.planning.beliefs import baselines as baselines
    from banach.planning.beliefs.solution import BeliefSolution as BeliefSolution
    from banach.planning.footprint import memory_needed as memory_needed
    from banach.planning.solution import Solution as Solution
    from banach.sampling.environment import to_gymnasium as to_gymnasium
    from banach.views import plot as plot
    from banach.views.pages.report import report as report

_HOMES = {
    "AlphaPolicy": "models.pomdp.alpha",
    "Average": "models.objectives",
    "BeliefSolution": "planning.beliefs.solution",
    "ComputedMDP": "models.computed.model",
    "Controller": "models.pomdp.controller",
    "Discounted": "models.objectives",
    "FiniteHorizon": "models.objectives",
    "MDP": "models.mdp",
    "MarkovChain": "models.chain",
    "ModelError": "errors",
    "NotConverged": "errors",
    "POMDP": "models.pomdp.model",
    "Policy": "models.policies.policy",
    "Solution": "planning.solution",
    "StagedPolicy": "models.policies.policy",
    "StochasticPolicy": "models.policies.policy",
    "Total": "models.objectives",
    "certify": "planning.api",
    "evaluate": "planning.api",
    "from_arrays": "models.build.arrays",
    "from_function": "models.build.function",
    "from_gymnasium": "formats.gymnasium",
    "from_logs": "formats.tables.logs",
    "from_pairs": "models.build.pairs",
    "from_step": "models.computed.model",
    "from_table": "formats.tables.mdp",
    "load": "formats.files",
    "memory_needed": "planning.footprint",
    "report": "views.pages.report",
    "save": "formats.files",
    "simulate": "learn.simulation",
    "solve": "planning.api",
    "to_gymnasium": "sampling.environment",
}
_MODULES = {
    "baselines": "planning.beliefs.baselines",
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
