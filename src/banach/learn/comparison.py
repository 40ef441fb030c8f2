"""Several learners on one problem."""

import inspect
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

from banach.errors import ModelError
from banach.lazy import pd
from banach.learn.approximate import api as approximate
from banach.learn.approximate.run import LEARNERS
from banach.learn.run import Run
from banach.learn.tabular import api
from banach.learn.task import Learnable, as_steps
from banach.models.labels import suggestion

Learner: TypeAlias = Callable[..., Run]

_BY_VALUES = api.q_learning, api.double_q_learning, api.sarsa, api.expected_sarsa
CONTROL: dict[str, Learner] = {f.__name__: f for f in (*_BY_VALUES, api.posterior_sampling)}
"""Called as `learner(env, objective, ...)`."""
CONTROL |= {name: getattr(approximate, name) for name in LEARNERS}

PREDICTION: dict[str, Learner] = {f.__name__: f for f in (api.td, api.monte_carlo)}
"""Called as `learner(env, policy, objective, ...)`."""


def learner_named(name: str) -> Learner:
    known = CONTROL | PREDICTION
    if (spelt := name.lower().replace("-", "_")) not in known:
        raise ModelError(
            f"There is no learner {name!r}.{suggestion(spelt, known)} "
            f"Choose from {', '.join(known)}."
        )
    return known[spelt]


def compare(
    env: Any,
    objective: Learnable,
    learners: Iterable[str | Learner] | Mapping[str, str | Learner] | None = None,
    steps: int = api.STEPS,
    *,
    runs: int = 10,
    on_run: Callable[[str, Run], None] | None = None,
    **options: Any,
) -> "pd.DataFrame":
    """A row per learner, with the end of its history. Returns are over the last tenth of the steps.

    Args:
        env: A model, a Gymnasium environment or its id.
        objective: As for each learner.
        learners: Names or functions; or a mapping to them from titles, such as
            `{"slow": partial(q_learning, step_size=0.01)}`. Your own function takes
            `(env, objective, steps, **options)`, and returns a learner's run. By default, the two
            kinds of Q-learning and the two of SARSA.
        steps: For each run.
        runs: For each learner. All have the same seeds.
        on_run: Called with each title and its run, which then has a finer history to draw.
        options: Passed to every learner. `td` and `monte_carlo` need `policy=`.

    After Ctrl-C the table has the rows so far, and `table.attrs["interrupted"]` is true.
    """
    chosen = _titled(_BY_VALUES if learners is None else learners)
    if "policy" not in options and (needy := set(chosen.values()) & set(PREDICTION.values())):
        raise ModelError(f"{needy.pop().__name__} learns a given policy's values: give a policy.")
    if on_run is not None and not callable(on_run):
        raise ModelError(f"`on_run` must be a function of a title and a run, not {on_run!r}.")
    tenth = max(1, as_steps(steps, "steps") // 10)
    finer = next(k for k in (5, 6, 7, 8, 9, 4, 3, 2, 1) if tenth % k == 0) if on_run else 1
    window = 1 if "record_every" in options else tenth
    options = {"record_every": tenth // finer, "runs": runs} | options
    rows = []
    attributes: dict[str, Any] = {"interrupted": False, "exact": None}
    calls = {title: _bound(title, x, env, objective, steps, options) for title, x in chosen.items()}
    for title, call in calls.items():
        started = time.perf_counter()
        if not isinstance(run := call(), Run):
            raise ModelError(
                f"The learner {title!r} returned a {type(run).__name__}. To be compared, it must "
                "return the run that one of banach.learn's learners gives."
            )
        seconds = time.perf_counter() - started
        rows.append({"learner": title} | run.latest_every(window) | {"seconds": seconds})
        attributes = {"interrupted": run.interrupted, "exact": run.exact}
        if on_run is not None:
            on_run(title, run)
        if run.interrupted:
            break
    table = pd.DataFrame(rows)
    table.attrs.update(attributes.items())
    return table


def _bound(
    title: str, learner: Learner, env: Any, objective: Any, steps: int, options: dict[str, Any]
) -> Callable[[], object]:
    """The call that fits a learner, whatever it names its first three arguments."""
    named = [("objective", objective), ("steps", steps)]
    for positional in range(len(named) + 1):
        arguments = env, *(value for _, value in named[:positional])
        keywords = dict(named[positional:]) | options
        with suppress(TypeError, ValueError):
            given = inspect.signature(learner).bind(*arguments, **keywords).arguments
            if given.get("objective", objective) is objective:
                return partial(learner, *arguments, **keywords)
    raise ModelError(
        f"The learner {title!r} must take (env, objective, steps, **options), and pass the "
        f"options on: here {', '.join(options)}. Or use functools.partial on a learner."
    )


def _titled(learners: Any) -> dict[str, Learner]:
    if not isinstance(learners, Mapping):
        several = isinstance(learners, Iterable) and not isinstance(learners, str)
        listed = list(learners) if several else [learners]
        learners = {getattr(x, "__name__", str(x)): x for x in listed}
        if len(learners) < len(listed):
            raise ModelError("Two learners have one name. Pass a dictionary from titles to them.")
    if not learners:
        raise ModelError("There is no learner to compare.")
    return {title: x if callable(x) else learner_named(str(x)) for title, x in learners.items()}
