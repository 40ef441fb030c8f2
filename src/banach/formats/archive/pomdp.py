"""POMDPs and their policies as archive records. Reading one validates it afresh."""

import numpy as np

from banach.formats.archive.container import Record, vector
from banach.formats.archive.models import offsets_in, pack_mdp, rows_in, unpack_mdp
from banach.kernels.arrays import Integers
from banach.models.build.distributions import Wording, check_rows, offsets
from banach.models.build.faults import Faults
from banach.models.pomdp.alpha import AlphaPolicy, Bundle, Links
from banach.models.pomdp.controller import Controller
from banach.models.pomdp.emissions import joint, valid_emissions
from banach.models.pomdp.model import POMDP


def pack_pomdp(model: POMDP) -> Record:
    return {
        "mdp": pack_mdp(model.mdp),
        "observations": model.observations,
        "emissions": model.sights._asdict(),
        "payoffs": model.payoffs,
    }


def unpack_pomdp(record: Record) -> POMDP:
    mdp, seen, payoffs = unpack_mdp(record["mdp"]), record["observations"], record["payoffs"]
    rows = rows_in(record["emissions"], len(mdp.actions) * len(mdp.states))
    rows = valid_emissions(mdp, seen, rows, stored=True)
    if payoffs is not None:
        vector(record, "payoffs", np.float64, len(joint(mdp, rows).pairs))
        if not np.isfinite(payoffs).all():
            raise ValueError("a reward is not finite")
    return POMDP.of_rows(mdp, seen, rows, payoffs)


def pack_pomdp_policy(policy: AlphaPolicy | Controller) -> Record:
    record = {"pomdp": pack_pomdp(policy.model)}
    if isinstance(policy, Controller):
        links = Links(policy.first, policy.keys, policy.targets)._asdict()
        return record | {"nodes": policy.nodes, "choices": policy.choices._asdict(), "links": links}
    states, values, floors, stages = zip(*policy.bundles, strict=True)
    return record | {
        "state_starts": offsets(list(map(len, states))),
        "states": np.concatenate(states),
        "vector_starts": offsets(list(map(len, values))),
        "values": np.concatenate([part.ravel() for part in values]),
        "floors": np.array(floors, float),
        "steps_left": np.array(stages, np.int64),
        "choices": policy.choices,
        "finished": policy.finished,
        "links": policy.links and policy.links._asdict(),
        "closed": True,
    }


def unpack_pomdp_policy(record: Record) -> AlphaPolicy | Controller:
    model = unpack_pomdp(record["pomdp"])
    if "nodes" in record:
        nodes, faults = record["nodes"], Faults()
        rows = rows_in(record["choices"], len(nodes))
        check_rows(rows, model.actions, Wording(lambda k: f"node {k}"), faults, stored=True)
        faults.refuse()
        first, keys, targets = _links(record["links"], model, len(nodes))
        return Controller.of_arrays(model, nodes, first, rows, keys, targets)
    choices = _positions(record, "choices", len(model.actions))
    states, floors = (
        _positions(record, "states", len(model.states)),
        vector(record, "floors", np.float64),
    )
    cuts = offsets_in(record, "state_starts", len(floors), len(states)).astype(np.int64)
    counts = np.diff(offsets_in(record, "vector_starts", len(floors), len(choices)))
    ends = np.cumsum(counts * np.diff(cuts))
    values = np.split(vector(record, "values", np.float64, int(ends[-1])), ends[:-1])
    stages = vector(record, "steps_left", np.int64, len(floors)).tolist()
    parts = np.split(states, cuts[1:-1]), values, floors.tolist(), stages
    bundles = tuple(
        Bundle(held, flat.reshape(-1, len(held)), floor, stage)
        for held, flat, floor, stage in zip(*parts, strict=True)
    )
    finished = vector(record, "finished", np.bool_, len(model.states))
    links = record["links"] and _links(record["links"], model, len(choices))
    return AlphaPolicy(model, bundles, choices, finished, links)


def _links(record: Record, model: POMDP, count: int) -> Links:
    keys = _positions(record, "keys", count * len(model.observations))
    targets = _positions(record, "targets", count)
    if (
        len(keys) != len(targets)
        or (np.diff(keys) <= 0).any()
        or record["first"] not in range(count)
    ):
        raise ValueError("its policy's links do not fit")
    return Links(record["first"], keys, targets)


def _positions(record: Record, name: str, count: int) -> Integers:
    positions: Integers = vector(record, name, np.int64)
    if positions.min(initial=0) < 0 or positions.max(initial=0) >= count:
        raise ValueError(f"one of its {name} is out of range")
    return positions
