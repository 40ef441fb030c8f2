"""From the POLICY argument, or `--policy`, to a policy."""

from pathlib import Path
from typing import Any

import banach
from banach.cli.kinds import Kind, kind_of
from banach.cli.outputs import is_archive
from banach.cli.script import is_script, read_variable, users_code
from banach.cli.source import table_settings
from banach.errors import ModelError


def load_policy(experience: Any, path: Path | None, settings: list[str] | None) -> Any:
    """In any form that `banach.evaluate` takes, for a model or an environment.

    It may be a function, so use it within `users_code`.
    """
    from banach.formats.cassandra.policies import read_controller
    from banach.formats.policy import read_policy

    if path is None:
        return None
    if is_script(path):
        return read_variable(path, "policy")
    reading = table_settings(settings)
    if isinstance(experience, banach.POMDP):
        if is_archive(path):
            return _saved_for_pomdp(path)
        return read_controller(experience, path, reading["encoding"])
    if isinstance(experience, banach.MDP):
        return read_policy(experience, path, reading["columns"], reading["encoding"])
    from banach.learn.tabular.spaces import blank_model
    from banach.learn.task import model_and_environment

    model, env = model_and_environment(experience)
    return read_policy(model or blank_model(env), path, encoding=reading["encoding"])


def _saved_for_pomdp(path: Path) -> Any:
    saved = banach.load(path)
    policy = getattr(saved, "policy", saved)
    planned = isinstance(policy, banach.AlphaPolicy | banach.Controller)
    if not planned and kind_of(saved) is not Kind.RUN:
        raise ModelError(f"{path.name} holds no policy, solution or run for a POMDP.")
    return policy


def checked_policy(
    model: Any, path: Path, settings: list[str] | None, horizon: int | None = None
) -> Any:
    """`load_policy`, worked out for every state now, so that a fault comes before any solve."""
    from banach.models.policies.coerce import as_policy
    from banach.models.pomdp.controller import as_controller

    given = load_policy(model, path, settings)
    if isinstance(given, banach.AlphaPolicy) and isinstance(model, banach.POMDP):
        return given
    with users_code(path):
        if isinstance(model, banach.POMDP):
            return as_controller(model, given)
        return as_policy(model, given, horizon)
