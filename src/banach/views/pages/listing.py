"""The report's table of states, within a budget of bytes."""

import base64
import json
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import Floats
from banach.lazy import pd
from banach.planning.solution import Solution
from banach.views.pages.tables import LONGEST_LABEL, Table
from banach.views.sheets import ENDED, actions_of
from banach.views.solution import actions_in_words, blank_if_nan, state_columns
from banach.views.text import number, percent, shortened
from banach.views.variables import Codes

MOST_ROWS, ROW_BYTES, INDEX_BYTES = 20_000, 1_600_000, 1_300_000
_MOST_UNPACKED = 1 << 27
_ORDER = ("state", "action", "your action", "value", "your value", "share of time", "second best")


class Listing(NamedTuple):
    table: Table
    states: Codes
    """The state in each row."""
    index: dict[str, Any] | None  # type: ignore[assignment]
    """The actions of all the other states, if there are any and they fit."""


def listing(
    best: Solution,
    own: Solution | None,
    frame: "pd.DataFrame",
    shares: Floats | None,
    wanted: Codes,
    digits: int,
) -> Listing:
    """Every state if all fit. Otherwise those `wanted`, and then the most visited."""
    model = best.model
    weights = model.start if shares is None else shares
    ranked = np.append(wanted, np.argsort(-weights, kind="stable")[:MOST_ROWS])
    ranked = ranked[np.sort(np.unique(ranked, return_index=True)[1])][:MOST_ROWS]
    columns = state_columns(best, frame.iloc[ranked], digits)
    if shares is not None:
        columns["share of time"] = [percent(share) for share in shares[ranked]]
    if own is not None:
        columns["your action"] = actions_in_words(own, ranked)
        columns["your value"] = [blank_if_nan(x, number, digits) for x in own.values[ranked]]
    names = dict.fromkeys([*_ORDER, "margin", *columns])
    table = Table.of({name: columns[name] for name in names if name in columns})

    kept = int(np.cumsum([_bytes(row) for row in table.rows]).searchsorted(ROW_BYTES))
    whole = kept == len(model.states)
    order = np.argsort(ranked if whole else -weights[ranked[:kept]], kind="stable")
    table = table._replace(rows=[table.rows[k] for k in order.tolist()])
    return Listing(table, ranked[order], None if whole else _index(best, ranked[:kept]))


def _bytes(value: Any) -> int:
    """As JSON in a page, where four marks are written as escapes."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode()) + 1 + 5 * sum(map(text.count, "<>&'"))


def _index(best: Solution, listed: Codes) -> dict[str, Any] | None:
    """Sorted labels, packed by character position: regular ones shrink to almost nothing."""
    model = best.model
    rest = np.ones(len(model.states), bool)
    rest[listed] = False
    labels = [shortened(x, LONGEST_LABEL).encode() for x in model.states.take(np.flatnonzero(rest))]
    if len(labels) * max(map(len, labels)) > _MOST_UNPACKED:
        return None
    texts = np.array(labels)
    order = np.argsort(texts, kind="stable")
    used, codes = np.unique(actions_of(best.policy)[rest], return_inverse=True)
    index = {
        "count": len(labels),
        "labels": _packed(texts[order]),
        "codes": _packed(codes[order].astype("<u4")),
        "actions": [
            "(terminal)" if k == ENDED else shortened(model.actions[k], LONGEST_LABEL)
            for k in used.tolist()
        ],
    }
    return index if _bytes(index) <= INDEX_BYTES else None


def _packed(items: NDArray[Any]) -> str:
    """All first bytes, then all second bytes and so on, deflated."""
    planes = items.view(np.uint8).reshape(len(items), -1).T
    return base64.b64encode(zlib.compress(planes.tobytes(), 6)).decode()
