"""A learner's step, the loop over a model, and the same step for a loop that Python drives.

Step t of a run uses the random words 4t to 4t + 3 of its stream, so a run can stop anywhere.
"""

from banach.kernels.arrays import Floats, Indices
from banach.kernels.casts import at, signed
from banach.kernels.learning import layout, updates
from banach.kernels.learning.choices import choose, expected_value
from banach.kernels.learning.layout import ARRIVALS, VALUE, VISITS, Lane, Lanes
from banach.kernels.runtime.intrinsics import private, put_back
from banach.kernels.runtime.jit import helper, kernel, light_kernel
from banach.kernels.sampling.draws import Words, draw, draw_with_side, random_word

_ACTION, _OUTCOME, _COIN, _START = map(at, range(4))
_ONE = at(1)

OVER = -1
"""In place of the next pair: the episode is over."""

Place = tuple[int, int, int, float]
"""A state, the bounds of its pairs, and its final value."""


@helper
def _word(lane: Lane, purpose: int) -> int:
    return random_word(lane.key, at(4) * lane.step + purpose)


@helper
def _begin(lane: Lane, table: Floats, first: int, last: int) -> None:
    """Begin an episode in the state that has these pairs."""
    lane.offset, lane.weight = lane.first_offset, 1.0
    lane.node = lane.offset + first
    word = random_word(_word(lane, _START), _ONE)
    lane.cell = choose(lane, table, lane.node, lane.offset + last, word)[0]


@helper
def _learn(
    lane: Lane, table: Floats, buffer: Floats, reward: float, place: Place, cut: bool
) -> bool:
    """Learn from the outcome of `lane.cell`, and choose again. Returns whether the episode is over.

    The next action is chosen before the update, as SARSA needs.
    """
    rule, (state, first, last, final) = lane.rule, place
    offset = lane.offset - lane.stage_cells
    ended = first == last or lane.offset < lane.stage_cells
    begin = offset + first
    end = begin if ended else offset + last
    lane.age += _ONE
    over = ended or cut or lane.age == lane.episode_steps

    cell, ahead = begin, final
    if not ended:
        cell, top = choose(lane, table, begin, end, _word(lane, _ACTION))
        if rule == layout.Q_LEARNING:
            ahead = table[VALUE, top]
        elif rule == layout.SARSA:
            ahead = table[VALUE, cell]
        elif rule == layout.EXPECTED_SARSA:
            ahead = expected_value(lane, table, begin, end, cell, top)
        else:
            ahead = table[VALUE, begin]

    if rule <= layout.EXPECTED_SARSA:
        updates.one_step(lane, table, reward, ahead)
    elif rule == layout.DOUBLE_Q:
        updates.double_q(lane, table, reward, final, begin, end, _word(lane, _COIN))
    elif rule == layout.TD:
        updates.td(lane, table, reward, ahead)
    elif rule == layout.TD_LAMBDA:
        updates.td_lambda(lane, table, reward, ahead, over)
    elif rule == layout.MONTE_CARLO:
        updates.monte_carlo(lane, table, buffer, reward, ahead, over)

    if lane.recording:
        row = lane.filled
        buffer[row, layout.CELL], buffer[row, layout.REWARD] = lane.cell, reward
        buffer[row, layout.SUCCESSOR], buffer[row, layout.OVER] = state, over
        lane.filled += _ONE
    table[VISITS, lane.cell] += 1
    table[ARRIVALS, lane.node] += 1
    lane.step += _ONE
    lane.taken, lane.paid, lane.reached = lane.cell - lane.offset, reward, state
    lane.node, lane.cell, lane.offset = begin, cell, offset
    _keep_score(lane, reward, final if ended else 0.0, over)
    return over


@helper
def _keep_score(lane: Lane, reward: float, final: float, over: bool) -> None:
    lane.gained += lane.weight * reward
    lane.collected += reward
    lane.weight = lane.weight * lane.discount if lane.weight > 1e-200 else 0.0  # denormals are slow
    if over:
        lane.returns += lane.gained + lane.weight * final
        lane.rewards += lane.collected
        lane.episodes += _ONE
        lane.gained = lane.collected = 0.0
        lane.age = at(0)


@helper
def _play(
    lane: Lane,
    table: Floats,
    buffer: Floats,
    model: tuple[Indices, Floats, Indices, Words, Floats],
    until: int,
) -> None:
    first_pair, finals, starts, cells, payoffs = model
    start_row = at(first_pair[len(first_pair) - 1])
    while signed(lane.step) < until:
        if lane.age == at(0):
            state = draw(starts, cells, start_row, _word(lane, _START))
            _begin(lane, table, at(first_pair[state]), at(first_pair[state + _ONE]))
        pair = lane.cell - lane.offset
        side = at(2) * at(starts[pair])
        if at(starts[pair + _ONE]) - at(starts[pair]) > _ONE:
            state, side = draw_with_side(starts, cells, pair, _word(lane, _OUTCOME))
        else:
            state = cells[side + _ONE] >> at(32)
        first, last = at(first_pair[state]), at(first_pair[state + _ONE])
        place = state, first, last, finals[state]
        _learn(lane, table, buffer, payoffs[side], place, False)


@kernel
def learn_from_model(
    begin: int,
    end: int,
    until: int,
    lanes: Lanes,
    tables: Floats,
    buffers: Floats,
    first_pair: Indices,
    finals: Floats,
    starts: Indices,
    cells: Words,
    payoffs: Floats,
) -> None:
    """Take some runs up to a step.

    The alias table gives successors, and `payoffs` has a reward for each side of its cells. After
    the pairs' rows comes the start's.
    """
    model = first_pair, finals, starts, cells, payoffs
    for run in range(begin, end):
        lane, table, buffer = private(lanes[run]), tables[run], buffers[run]
        usual = lane.rule == layout.Q_LEARNING and lane.explorer == layout.EPSILON_GREEDY
        if usual and not lane.recording and not lane.stage_cells:
            # Nothing changes, but the compiler now knows, and makes a lean copy of the loop.
            lane.rule, lane.explorer = layout.Q_LEARNING, layout.EPSILON_GREEDY
            lane.recording = lane.stage_cells = lane.offset = lane.first_offset = 0
            _play(lane, table, buffer, model, until)
        else:
            _play(lane, table, buffer, model, until)
        put_back(lanes[run], lane)


@light_kernel
def respond(
    lanes: Lanes, table: Floats, buffer: Floats, place: Place, reward: float, signal: int
) -> int:
    """The first lane's next pair, or `OVER`, on coming to a place.

    The signal is 1 if a time limit cut the episode, -1 if it is only beginning, and otherwise 0.
    """
    lane, place = lanes[0], (at(place[0]), at(place[1]), at(place[2]), place[3])
    if signal < 0:
        _begin(lane, table, place[1], place[2])
    elif _learn(lane, table, buffer, reward, place, signal > 0):
        return OVER
    return signed(lane.cell - lane.offset)
