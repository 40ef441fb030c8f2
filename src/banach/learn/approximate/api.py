"""The learners with parameters, by name. Each takes a model, an environment or an id."""

import math
import sys
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

from banach.errors import ModelError
from banach.formats.gymnasium.wrappers import is_vector
from banach.learn.approximate.actions import Categorical
from banach.learn.approximate.classes import Linear, Network, PolicyClass, Tabular, at_most, one_of
from banach.learn.approximate.features import TileCoding
from banach.learn.approximate.fitted import FittedQ, FittedSettings
from banach.learn.approximate.gradients import ActorCriticSettings, ReinforceSettings
from banach.learn.approximate.interface import Interface, interface_of, posed
from banach.learn.approximate.learner import LearnerSettings
from banach.learn.approximate.run import LEARNERS, ApproximateRun
from banach.learn.approximate.search import SearchSettings
from banach.learn.options import ApproximateOptions, check_names, steps_per_row
from banach.learn.tabular.settings import Decay, as_decay
from banach.learn.task import Learnable, Task, as_steps
from banach.models.mdp import MDP
from banach.models.numbers import as_between, as_count, as_flag
from banach.planning.arguments import with_fixed_final_values
from banach.sampling.streams import stream_keys

MOST_LANES, MOST_RUNS = 65_536, 1024

_EPSILON = Decay(1.0, 0.05, visits=10)
_MEMORY_STEPS, _MEMORY_BYTES = 100_000, 10**9
_FULL_BATCH = 256  # steps, from which on REINFORCE takes its whole default step


class _Problem(NamedTuple):
    learner: str
    source: Any
    task: Task
    interface: Interface
    lanes: int
    options: ApproximateOptions
    log: Any = None

    @property
    def shared(self) -> tuple[int, bool]:
        """The fields of `LearnerSettings`."""
        return self.lanes, as_flag(self.options.get("normalize", True), "normalize")


def random_search(
    env: Any,
    objective: Learnable,
    steps: int = 1_000_000,
    *,
    policy: PolicyClass | None = None,
    spread: float = 1.0,
    **options: Unpack[ApproximateOptions],
) -> ApproximateRun:
    """Draw parameters, play an episode with each draw, and keep the best.

    `spread` is about how far a draw moves the outputs. `ApproximateOptions` has more keywords.
    """
    problem = _problem("random_search", env, objective, policy, Linear(), 64, options)
    return _search(problem, spread, 0.0, steps)


def cross_entropy(
    env: Any,
    objective: Learnable,
    steps: int = 1_000_000,
    *,
    policy: PolicyClass | None = None,
    spread: float = 1.0,
    elite: float = 0.2,
    **options: Unpack[ApproximateOptions],
) -> ApproximateRun:
    """Draw parameters from a Gaussian, and refit it to the `elite` share that did best."""
    problem = _problem("cross_entropy", env, objective, policy, Linear(), 64, options)
    return _search(problem, spread, as_between(elite, "elite", 0, 1), steps)


def reinforce(
    env: Any,
    objective: Learnable,
    steps: int = 1_000_000,
    *,
    policy: PolicyClass | None = None,
    returns: str = "to_go",
    baseline: str | None = "learned",
    discount_visits: bool = False,
    entropy: float = 0.0,
    step_size: float | Decay | None = None,
    optimizer: Any = None,
    **options: Unpack[ApproximateOptions],
) -> ApproximateRun:
    """Play an episode in each lane, and make each action likelier by the return that followed.

    Args:
        returns: "to_go" weighs an action by the rewards after it, and "whole" by the episode's.
        baseline: What is subtracted: None, a "constant", or a "learned" value of the state.
        discount_visits: Whether step t counts `discount ** t`, as in the exact gradient. Without
            it the estimate is biased, but learns from all of a long episode.
        entropy: The bonus, in units of a typical weight.
        step_size: Adam's. A `Decay` counts batches.
        optimizer: An Optax optimiser, in place of Adam.
    """
    one_of(returns, "returns", ("to_go", "whole"))
    one_of(baseline, "baseline", (None, "constant", "learned"))
    problem = _problem("reinforce", env, objective, policy, Network(), 16, options)
    size = _step_size(step_size, problem, optimizer, table=0.1, linear=0.05, network=0.01)
    settings = ReinforceSettings(
        *problem.shared,
        size,
        as_between(entropy, "entropy", 0, 1e6),
        optimizer,
        returns,
        baseline,
        as_flag(discount_visits, "discount_visits"),
        _FULL_BATCH if step_size is None else 1,
    )
    return _run(problem, settings, steps)


def actor_critic(
    env: Any,
    objective: Learnable,
    steps: int = 300_000,
    *,
    policy: PolicyClass | None = None,
    trace_decay: float = 0.9,
    clip: float | None = 0.2,
    entropy: float | None = None,
    batch: int = 1024,
    minibatch: int = 256,
    epochs: int | None = None,
    step_size: float | Decay | None = None,
    optimizer: Any = None,
    **options: Unpack[ApproximateOptions],
) -> ApproximateRun:
    """Make each action likelier by its advantage, Q - V, which a critic helps to estimate.

    Args:
        trace_decay: The lambda of generalised advantage estimation.
        clip: PPO's limit on the change in an action's probability. None gives the plain gradient.
        entropy: The bonus, in units of a typical advantage. Default 0.01 for discrete actions;
            for continuous ones 0.03, or 0 with a network.
        batch: The steps between updates.
        minibatch: The steps in each gradient.
        epochs: The most passes over a batch. Default 10; 3 for pictures; 1 with no clipping.
        step_size: Adam's. A `Decay` counts batches.
        optimizer: An Optax optimiser, in place of Adam.
    """
    problem = _problem("actor_critic", env, objective, policy, Network(), 16, options)
    pictured = problem.interface.observations.image is not None
    if entropy is None:
        # Without a bonus, a linear policy's deviation vanishes before its gains have arrived.
        continuous = 0.0 if isinstance(problem.interface.policy, Network) else 0.03
        entropy = 0.01 if isinstance(problem.interface.actions, Categorical) else continuous
    if epochs is None:
        epochs = 1 if clip is None else 3 if pictured else 10
    settings = ActorCriticSettings(
        *problem.shared,
        _step_size(step_size, problem, optimizer, table=0.03, linear=0.01, network=0.003),
        as_between(entropy, "entropy", 0, 1e6),
        optimizer,
        as_between(trace_decay, "trace_decay", 0, 1),
        None if clip is None else as_between(clip, "clip", 1e-9, 1e9),
        as_count(batch, "batch", 1),
        as_count(minibatch, "minibatch", 1),
        as_count(epochs, "epochs", 1),
    )
    return _run(problem, settings, steps)


def fitted_q(
    env: Any,
    objective: Learnable,
    steps: int | None = None,
    *,
    policy: PolicyClass | None = None,
    regressor: Any = None,
    epsilon: float | Decay = _EPSILON,
    batch: int | None = None,
    memory: int | None = None,
    step_size: float | Decay | None = None,
    columns: Mapping[str, Any] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    **options: Unpack[ApproximateOptions],
) -> ApproximateRun:
    """Regress Q(s, a) on r + discount * max Q(s', .), again and again.

    Args:
        env: Where to collect steps; or a fixed log, as `from_logs` takes or gives, or with a
            vector for each state.
        steps: Default 200,000. From a log, the iterations: by default, enough for the discount.
        policy: The form of Q. With a `regressor`, only how observations become its inputs.
        regressor: Anything with scikit-learn's `fit` and `predict`. Each action gets a copy.
        epsilon: The chance of a random action. A `Decay` counts batches.
        batch: The steps between iterations. Default 512, or 4,096 with a `regressor`.
        memory: How many of the latest steps are kept. Default 100,000, or what fits in 1 GB.
        step_size: Adam's, for a network. Tables and linear forms are fitted by least squares.
        columns: A log's own headers, as for `from_logs`.
        sheet: The sheet of a workbook that holds the log.
        encoding: A text file's encoding, if it is not Unicode.
    """
    from banach.learn.approximate.logs import is_log, read_log

    reading = {"columns": columns, "sheet": sheet, "encoding": encoding}
    if any(reading.values()) and (isinstance(env, MDP) or not is_log(env)):
        raise ModelError("`columns`, `sheet` and `encoding` are for a log that is yet to be read.")
    if regressor is not None:
        _check_regressor(regressor, policy := policy or Linear())
    if is_log(env):
        check_names(options, ApproximateOptions)
        task, interface, log = read_log(env, objective, policy, Network(), **reading)
        problem = _Problem("fitted_q", env, task, interface, 1, options, log)
        e_foldings = 16 if isinstance(interface.policy, Tabular) else 4  # of the error
        usual = task.horizon or math.ceil(e_foldings * task.effective_horizon)
        memory = len(log.steps.rewards)
    else:
        problem = _problem("fitted_q", env, objective, policy, Network(), 16, options)
        usual, seen = 200_000, problem.interface.observations
        if memory is None:
            each = 2 * len(seen.across("low")) * (8 if seen.image is None else 1)  # bytes
            memory = max(1, min(_MEMORY_STEPS, _MEMORY_BYTES // each))
    chosen = problem.interface.policy
    if not isinstance(problem.interface.actions, Categorical):
        raise ModelError("fitted_q needs discrete actions, not a Box. Use actor_critic.")
    if isinstance(chosen, Tabular) and chosen.form != "softmax":
        raise ModelError('fitted_q learns values, not weights. Use Tabular() with no "weights".')
    settings = FittedSettings(
        *problem.shared,
        _step_size(step_size, problem, None, table=1, linear=1, network=0.002),
        as_decay(epsilon, "epsilon", 1),
        (512 if regressor is None else 4096) if batch is None else as_count(batch, "batch", 1),
        as_count(memory, "memory", 1),
        deepcopy(regressor),
    )
    return _run(problem, settings, usual if steps is None else steps)


def _check_regressor(regressor: Any, policy: Any) -> None:
    if isinstance(regressor, type) or not all(hasattr(regressor, f) for f in ("fit", "predict")):
        raise ModelError(f"`regressor` must be an object with fit and predict, not {regressor!r}.")
    if not isinstance(policy, Linear) or isinstance(policy.features, TileCoding):
        raise ModelError("With a `regressor`, `policy` can only be Linear, with dense features.")


def _problem(
    learner: str,
    source: Any,
    objective: Learnable,
    policy: PolicyClass | None,
    otherwise: PolicyClass,
    lanes: int,
    options: ApproximateOptions,
) -> _Problem:
    check_names(options, ApproximateOptions)
    task = posed(source, objective, options.get("episode_steps"), LEARNERS[learner].episodic)
    if is_vector(source):
        lanes = source.num_envs
        if (options.get("lanes", lanes), options.get("runs", 1)) != (lanes, 1):
            raise ModelError(f"This vector environment serves one run of {lanes:,} lanes.")
    lanes = at_most(options.get("lanes", lanes), "lanes", MOST_LANES)
    return _Problem(learner, source, task, interface_of(task, policy, otherwise), lanes, options)


def _step_size(
    given: Any, problem: _Problem, optimizer: Any, *, table: float, linear: float, network: float
) -> Decay:
    if given is not None:
        if optimizer is not None:
            raise ModelError("An `optimizer` has its own step size. Drop `step_size`.")
        return as_decay(given, "step_size")
    policy = problem.interface.policy
    if problem.interface.observations.image is not None:
        return Decay(0.001, visits=500)
    tiled = isinstance(policy, Linear) and isinstance(policy.features, TileCoding)
    size = table if tiled or isinstance(policy, Tabular) else linear
    return Decay(network, visits=40) if isinstance(policy, Network) else Decay(size, visits=100)


def _search(problem: _Problem, spread: float, elite: float, steps: int) -> ApproximateRun:
    as_count(problem.lanes, "lanes", 4)
    settings = SearchSettings(*problem.shared, as_between(spread, "spread", 1e-9, 1e4), elite)
    return _run(problem, settings, steps)


def _run(problem: _Problem, settings: LearnerSettings, steps: int) -> ApproximateRun:
    learner, source, task, interface, _, options, log = problem
    steps, runs = as_steps(steps, "steps"), at_most(options.get("runs", 1), "runs", MOST_RUNS)
    every = steps_per_row(options, steps)
    keys, score = stream_keys(options.get("seed", 0), runs).tolist(), options.get("score", True)
    if task.model is not None:
        task = replace(task, objective=with_fixed_final_values(task.model, task.objective))
    run = ApproximateRun(learner, task, interface, settings, keys, every, score)
    run.environment_id, run.logged = source if isinstance(source, str) else None, log is not None
    for each in run.learners:
        if isinstance(each, FittedQ) and log is not None:
            each.read(*log)
    run.advance(steps, progress=options.get("progress", True))
    if steps and not run.updates and not run.interrupted:
        print(
            f"{learner} has learned nothing yet: its first batch needs more than {steps:,} steps. "
            "Give it more steps, or fewer lanes, shorter episodes or a smaller batch.",
            file=sys.stderr,
        )
    return run
