"""What the page draws for one panel."""

from typing import Any

import numpy as np

from banach.kernels.arrays import Floats
from banach.lab.backup import TIED, backup
from banach.lab.scene import Panel, Scene
from banach.lab.track import Snapshot, Track
from banach.models.policies import Policy


def panel_frame(track: Track, panel: Panel, scene: Scene, state: int | None) -> dict[str, Any]:
    solved, truth, snapshot = track.solved, track.truth, track.snapshot()
    numbers, extent = _layer(track, snapshot, scene)
    return {
        "step": track.step,
        "limit": track.limit,
        "settled": track.settled and track.step == track.limit,
        "behind": track.step < min(panel.step, track.limit),
        "numbers": numbers,
        "extent": extent,
        "floor": numbers[solved.owners].min() if scene.layer == "empowerment" else 0,
        "shares": _shares(track, snapshot),
        "start": solved.at_start(snapshot.values),
        "true_start": solved.at_start(truth.values),
        "size": np.abs(truth.values).max(),
        "error": truth.error(snapshot.values),
        "loss": None if track.evaluates else solved.loss(snapshot.policy),
        "curve": track.curve(min(max(panel.span, track.step), track.limit)),
        "backup": None
        if state is None
        else backup(solved, snapshot, state) | {"truth": truth.values[state]},
    } | snapshot.details


def _layer(track: Track, snapshot: Snapshot, scene: Scene) -> tuple[Floats, float]:
    """The numbers, and the size that gets the fullest colour.

    Where it can, that comes from the truth, so that a colour keeps its meaning as the steps go by.
    """
    solved, truth = track.solved, track.truth
    match scene.layer:
        case "values":
            numbers, scale = snapshot.values, truth.values
        case "q":
            numbers, scale = snapshot.q, truth.q
        case "error":
            numbers, scale = np.abs(snapshot.values - truth.values), truth.values
        case "occupancy":  # an ended episode stays for ever, which would drown the other states
            numbers = scale = solved.occupancy(snapshot.policy) * ~solved.model.dynamics.terminal()
        case _:
            numbers = scale = solved.empowerment(scene.lookahead)
    return np.ascontiguousarray(numbers), float(np.abs(scale).max())


def _shares(track: Track, snapshot: Snapshot) -> Floats:
    """The chance of each pair. A greedy policy has none where it cannot tell any action apart."""
    shares = snapshot.policy.pair_probabilities()
    if not (track.greedy and isinstance(snapshot.policy, Policy)):
        return shares
    owners, chosen = track.solved.owners, snapshot.policy.pairs
    differs = ~np.isclose(snapshot.q, snapshot.q[chosen[owners]], rtol=TIED, atol=0)
    decided = (np.bincount(owners, differs) > 0) | (np.bincount(owners) == 1)
    return np.where(decided[owners], shares, 0.0)
