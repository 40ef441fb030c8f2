"""The tabular learners by name. Each takes a model, a Gymnasium environment or an id."""

from dataclasses import replace
from typing import Any, Unpack

from banach.errors import ModelError
from banach.learn.options import TabularOptions, check_names, steps_per_row
from banach.learn.tabular import free_loops
from banach.learn.tabular.memory import check_size
from banach.learn.tabular.run import TabularRun
from banach.learn.tabular.settings import (
    Decay,
    EpsilonGreedy,
    Exploration,
    PosteriorSampling,
    TabularSettings,
    as_decay,
)
from banach.learn.tabular.spaces import blank_model
from banach.learn.task import Learnable, Task, as_steps, task_of
from banach.models.arguments import stationary_policy
from banach.models.mdp import MDP
from banach.models.numbers import as_between, as_count
from banach.models.policies import Rule, StagedPolicy
from banach.models.policies.coerce import as_policy
from banach.models.pomdp.controller import Controller
from banach.planning.arguments import finite_values, require_stages, with_fixed_final_values
from banach.sampling.streams import stream_keys

STEPS = 1_000_000

_EXPLORING = EpsilonGreedy()
_GREEDY_IN_THE_LIMIT = EpsilonGreedy(Decay(visits=1000))


def q_learning(
    env: Any,
    objective: Learnable,
    steps: int = STEPS,
    *,
    exploration: Exploration = _EXPLORING,
    **options: Unpack[TabularOptions],
) -> TabularRun:
    """Learn the optimal action values, however it explores. Keywords: `TabularOptions`."""
    return _control("q_learning", env, objective, steps, exploration, options)


def double_q_learning(
    env: Any,
    objective: Learnable,
    steps: int = STEPS,
    *,
    exploration: Exploration = _EXPLORING,
    **options: Unpack[TabularOptions],
) -> TabularRun:
    """Q-learning with one table to choose and another to price, so that luck does not flatter."""
    return _control("double_q_learning", env, objective, steps, exploration, options)


def sarsa(
    env: Any,
    objective: Learnable,
    steps: int = STEPS,
    *,
    exploration: Exploration = _GREEDY_IN_THE_LIMIT,
    **options: Unpack[TabularOptions],
) -> TabularRun:
    """Learn the values of its own exploring policy. By default that turns greedy in the limit."""
    return _control("sarsa", env, objective, steps, exploration, options)


def expected_sarsa(
    env: Any,
    objective: Learnable,
    steps: int = STEPS,
    *,
    exploration: Exploration = _GREEDY_IN_THE_LIMIT,
    **options: Unpack[TabularOptions],
) -> TabularRun:
    """SARSA with the mean over its next action, in place of a draw."""
    return _control("expected_sarsa", env, objective, steps, exploration, options)


def posterior_sampling(
    env: Any,
    objective: Learnable,
    steps: int = STEPS,
    *,
    reward_range: tuple[float, float] | None = None,
    **options: Unpack[TabularOptions],
) -> TabularRun:
    """Explore by `PosteriorSampling`, and take values from the model that the steps so far give."""
    if options.get("step_size") is not None or options.get("initial_values") is not None:
        raise ModelError("posterior_sampling plans, so it has no step size or initial values.")
    exploration = PosteriorSampling(reward_range)
    return _control("posterior_sampling", env, objective, steps, exploration, options)


def td(
    env: Any,
    policy: Any,
    objective: Learnable,
    steps: int = STEPS,
    *,
    trace_decay: float = 0.0,
    **options: Unpack[TabularOptions],
) -> TabularRun:
    """Learn a policy's values by TD(lambda), where `trace_decay` is lambda.

    The policy is in any form that `banach.evaluate` takes.
    """
    task = _task(env, objective, options)
    step_size = _step_size(options, task.effective_horizon)
    settings = TabularSettings("td", step_size, None, as_between(trace_decay, "trace_decay", 0, 1))
    return _run(task, settings, policy, steps, options)


def monte_carlo(
    env: Any,
    policy: Any,
    objective: Learnable,
    steps: int = STEPS,
    *,
    every_visit: bool = False,
    **options: Unpack[TabularOptions],
) -> TabularRun:
    """Learn a policy's values from whole returns: by default, from first visits.

    An episode that a time limit cuts is completed with the estimate for the state it reached.
    """
    task = _task(env, objective, options)
    # Those completions start out wrong, and a plain mean would be slow to forget them.
    carried = task.discount ** (task.longest_episode or 0) if task.discount < 1 else 0.0
    step_size = _step_size(options, 1.0 if task.horizon else max(3.0, 2 / (1 - carried + 1e-16)))
    settings = TabularSettings("monte_carlo", step_size, None, every_visit=bool(every_visit))
    return _run(task, settings, policy, steps, options)


def _task(env: Any, objective: Learnable, options: TabularOptions) -> Task:
    check_names(options, TabularOptions)
    return task_of(env, objective, options.get("episode_steps"))


def _step_size(options: TabularOptions, visits: float) -> Decay:
    given = options.get("step_size")
    return Decay(visits=visits) if given is None else as_decay(given, "step_size", 1)


def _control(
    learner: str,
    env: Any,
    objective: Learnable,
    steps: int,
    how: Exploration,
    options: TabularOptions,
) -> TabularRun:
    task = _task(env, objective, options)
    step_size, how = _step_size(options, task.effective_horizon), _EXPLORING if how is None else how
    looping = learner != "posterior_sampling" and free_loops.are_possible(task)
    settings = TabularSettings(learner, step_size, how, free_loops=looping)
    return _run(task, settings, None, steps, options)


def _run(
    task: Task, settings: TabularSettings, policy: Any, steps: int, options: TabularOptions
) -> TabularRun:
    steps, runs = as_steps(steps, "steps"), as_count(options.get("runs", 1), "runs", 1)
    every = steps_per_row(options, steps)
    spaces = task.model or blank_model(task.env)
    check_size(spaces, task, settings, runs)
    task = replace(task, objective=with_fixed_final_values(spaces, task.objective))
    followed = None if settings.exploration else _followed(spaces, policy, task)
    keys = stream_keys(options.get("seed", 0), runs)
    run = TabularRun(task, spaces, settings, followed, keys, every, options.get("score", True))
    if (initial := options.get("initial_values")) is not None:
        run.memory.start_from(finite_values(spaces, initial, "initial values", default=0.0))
    return run.advance(steps, progress=options.get("progress", True))


def _followed(spaces: MDP, policy: Any, task: Task) -> Rule | StagedPolicy:
    if isinstance(policy, Controller):
        policy = policy.as_rule()
    if task.horizon is None:
        return stationary_policy(spaces, policy)
    rule = as_policy(spaces, policy)
    if isinstance(rule, StagedPolicy):
        require_stages(rule, task.horizon)
    return rule
