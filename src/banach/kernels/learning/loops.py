"""A learner's step, the loop over a model, and the same step for a loop that Python drives.

Step t of a run uses the random words 4t to 4t + 3 of its stream, so a run can stop anywhere.
"""

from banach.kernels.arrays import Floats, Indices
from banach.kernels.casts import at, signed
from banach.kernels.jit import helper, kernel
from banach.kernels.learning import layout, updates
from banach.kernels.learning.choices import choose, expected_value
from banach.kernels.learning.layout import ARRIVALS, VALUE, VISITS, Lane, Lanes
from banach.kernels.sampling import Words, draw, random_word

_ACTION, _OUTCOME, _COIN, _START = map(at, range(4))
_ONE = at(1)

OVER = -1
"""In place of the next pair: the episode is over."""


@helper
def _word(lane: Lane, purpose: int) -> int:
    return random_word(lane.key, at(4) * lane.step + purpose)


@helper
def _begin(lane: Lane, table: Floats, first: int, last: int) -> None:
    """Begin an episode in the state that has these pairs."""
    lane.offset, lane.weight = lane.first_offset, 1.0
    lane.node = lane.offset + first
    word = random_word(_word(lane, _START), _ONE)
    lane.cell = choose(lane, lane.explorer, table, lane.node, lane.offset + last, word)[0]


@helper
def _learn(
    lane: Lane,
    table: Floats,
    trail: Floats,
    reward: float,
    state: int,
    first: int,
    last: int,
    final: float,
    cut: bool,
    usual: bool,
) -> bool:
    """Learn from the outcome of `lane.cell`, and choose again. Returns whether the episode is over.

    The next action is chosen before the update, as SARSA needs. `usual` promises Q-learning with
    epsilon-greedy: as a constant, it lets the compiler drop all the rest.
    """
    rule = at(layout.Q_LEARNING) if usual else lane.rule
    explorer = at(layout.EPSILON_GREEDY) if usual else lane.explorer
    offset = lane.offset - lane.stage_cells
    ended = first == last or lane.offset < lane.stage_cells
    begin = offset + first
    end = begin if ended else offset + last
    lane.age += _ONE
    over = ended or cut or lane.age == lane.episode_steps

    cell, ahead = begin, final
    if not ended:
        cell, top = choose(lane, explorer, table, begin, end, _word(lane, _ACTION))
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
        updates.monte_carlo(lane, table, trail, reward, ahead, over)

    if not usual and lane.recording:
        row = lane.filled
        trail[row, layout.CELL], trail[row, layout.REWARD] = lane.cell, reward
        trail[row, layout.SUCCESSOR], trail[row, layout.OVER] = state, over
        lane.filled += _ONE
    table[VISITS, lane.cell] += 1
    table[ARRIVALS, lane.node] += 1
    lane.step += _ONE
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
def _run(
    lane: Lane,
    table: Floats,
    trail: Floats,
    model: tuple[Indices, Floats, Indices, Words, Indices, Floats],
    until: int,
    usual: bool,
) -> None:
    first_pair, finals, starts, cells, successors, payoffs = model
    start_row = at(first_pair[len(first_pair) - 1])
    while lane.step < until:
        if lane.age == at(0):
            state = at(successors[draw(starts, cells, start_row, _word(lane, _START))])
            _begin(lane, table, at(first_pair[state]), at(first_pair[state + _ONE]))
        pair = lane.cell - lane.offset
        entry = at(starts[pair])
        if at(starts[pair + _ONE]) - entry > _ONE:
            entry = draw(starts, cells, pair, _word(lane, _OUTCOME))
        state = at(successors[entry])
        first, last = at(first_pair[state]), at(first_pair[state + _ONE])
        _learn(lane, table, trail, payoffs[entry], state, first, last, finals[state], False, usual)


@kernel
def learn_from_model(
    begin: int,
    end: int,
    until: int,
    lanes: Lanes,
    tables: Floats,
    trails: Floats,
    first_pair: Indices,
    finals: Floats,
    starts: Indices,
    cells: Words,
    successors: Indices,
    payoffs: Floats,
) -> None:
    """Take some runs up to a step. After the pairs' rows of outcomes comes the start's."""
    for run in range(begin, end):
        lane, table, trail = lanes[run], tables[run], trails[run]
        model = first_pair, finals, starts, cells, successors, payoffs
        usual = lane.rule == layout.Q_LEARNING and lane.explorer == layout.EPSILON_GREEDY
        if usual:  # each branch is compiled for its own value
            _run(lane, table, trail, model, at(until), usual)
        else:
            _run(lane, table, trail, model, at(until), usual)


@kernel
def respond(
    lanes: Lanes,
    table: Floats,
    trail: Floats,
    place: tuple[int, int, int, float],
    reward: float,
    signal: int,
) -> int:
    """The first lane's next pair, or `OVER`, on coming to a place.

    A place is a state, the bounds of its pairs, and its final value. The signal is 1 if a time
    limit cut the episode, -1 if it is only beginning, and otherwise 0.
    """
    lane, (state, first, last, final) = lanes[0], place
    if signal < 0:
        _begin(lane, table, at(first), at(last))
    elif _learn(
        lane, table, trail, reward, at(state), at(first), at(last), final, signal > 0, False
    ):
        return OVER
    return signed(lane.cell - lane.offset)
