import gzip
import re

import numpy as np
import pytest
from pomdp_cases import random_pomdp

import banach
from banach import POMDP, Discounted, ModelError
from banach.formats.cassandra.reader import from_text
from banach.models.build.modify import restate, with_discount
from banach.models.pomdp.emissions import joint

HEAD = "discount: 0.5\nvalues: reward\nstates: a b c\nactions: go stay\nobservations: x y\n"
PLAIN = HEAD + "T: * identity\nO: * uniform\n"


def arrays(model):
    """Dense T, O and expected rewards, each by action first."""
    shape = len(model.actions), len(model.states)
    moves = model.mdp.transitions.toarray()[model.pair_table]
    sights = model.emissions.to_scipy(len(model.observations)).toarray().reshape(*shape, -1)
    return moves, sights, model.mdp.rewards[model.pair_table]


@pytest.mark.parametrize("seed", range(40))
def test_random_statements_against_plain_assignment(seed):
    """Every form, with wildcards and overrides. Each row is last mended so that it sums to 1."""
    rng, text = np.random.default_rng(seed), HEAD + "start: 0.25 0 0.75\n"
    names = {"T": ["go stay", "a b c", "a b c"], "O": ["go stay", "a b c", "x y"]}
    names["R"] = [*names["T"], "x y"]
    dense = {k: np.zeros([len(x.split()) for x in axes]) for k, axes in names.items()}
    for kind in rng.choice(list("TOR"), 14):
        array, index, fields = dense[kind], [], []
        for axis in names[kind][: rng.integers(1 + (kind == "R"), array.ndim + 1)]:
            k, style = rng.integers(len(axis.split())), rng.integers(3)
            index.append(k if style else slice(None))
            fields.append(["*", str(k), axis.split()[k]][style])
        rest = array.shape[len(index) :]
        values = rng.integers(0, 3, rest) / 8
        words = " ".join(map(str, values.ravel()))
        if rest and kind != "R" and rng.random() < 0.5:
            forms = {"uniform": 1 / rest[-1]}
            if kind == "T":
                forms |= {"identity": np.eye(3)} if len(rest) == 2 else {"reset": [0.25, 0, 0.75]}
            words = rng.choice(list(forms))
            values = forms[words]
        array[tuple(index)] = values
        text += f"{kind}:{' : '.join(fields)}\n{words} "
    for kind in "TO":
        for a, s in np.ndindex(2, 3):
            row = dense[kind][a, s]
            if row[1:].sum() > 1:
                row[1] = 0
                text += f"{kind}:{a}:{s}:1 0\n"
            if row.sum() != 1:
                row[0] = 1 - row[1:].sum()
                text += f"{kind}:{a}:{s}:0 {row[0]}\n"
    moves, sights, rewards = arrays(from_text(text))
    assert moves == pytest.approx(dense["T"])
    assert sights == pytest.approx(dense["O"])
    assert rewards == pytest.approx(
        np.einsum("ast,ato,asto->as", dense["T"], dense["O"], dense["R"])
    )


@pytest.mark.parametrize(
    ("start", "chances"),
    [
        ("", [1, 1, 1]),
        ("start: uniform", [1, 1, 1]),
        ("start: b", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start: 0 1 0", [0, 1, 0]),
        ("start: a c", [1, 0, 1]),
        ("start include: 0 b", [1, 1, 0]),
        ("start exclude: a", [0, 1, 1]),
        ("start: 2.5e-1 .25 +0.500004", [0.25, 0.25, 0.500004]),
    ],
)
def test_starts(start, chances):
    model = from_text(HEAD + start + " T:* identity O:* uniform")
    assert model.start == pytest.approx(np.array(chances) / sum(chances), rel=1e-15)


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r"), ("cp1252", "\n")]
)
def test_files_as_people_save_them(tmp_path, encoding, newline):
    text = "# “café”\n" + PLAIN.replace("reward", "rewards") + "R: go : a : * : * : 3 # paid\n"
    (tmp_path / "m.POMDP").write_bytes(text.replace("\n", newline).encode(encoding))
    assert arrays(banach.load(tmp_path / "m.POMDP"))[2].tolist() == [[3, 0, 0], [0, 0, 0]]


def test_names_in_another_encoding_are_read_only_if_it_is_named(tmp_path):
    (tmp_path / "m.pomdp").write_bytes(PLAIN.replace("a b c", "Łódź b c").encode("cp1250"))
    with pytest.raises(ModelError, match=r"Line 3: .* encoding="):
        banach.load(tmp_path / "m.pomdp")
    assert banach.load(tmp_path / "m.pomdp", encoding="cp1250").states[0] == "Łódź"


def test_a_packed_file(tmp_path):
    (path := tmp_path / "m.POMDP.gz").write_bytes(packed := gzip.compress(PLAIN.encode()))
    assert banach.load(path).observations == ["x", "y"]
    for broken in (packed[:-9], PLAIN.encode()):
        path.write_bytes(broken)
        with pytest.raises(ModelError, match="cannot be read"):
            banach.load(path)


@pytest.mark.parametrize(
    "text",
    [
        PLAIN + "R: go : * : * : * - 5",
        PLAIN + "R:go:*:*:*-5",
        PLAIN + "R:go:*:*:* -\n # minus five\n 5.R:stay:a:a:x+ 0",
        PLAIN + "R:0:*:*-5-50e-1",
        PLAIN + "R:*:*:*:*0R:go:*:*:0-5R:go:*:*:1-5",
        "discount: 0.9 values: cost states: a b c " + PLAIN + "R:go:*:*:* -5",
        "states: a "
        + PLAIN.replace("a b c", "b c actions: go").replace("go stay", "stay actions: 2")
        + "R:go:*:*:* -5",
        "states:9discount:+ 0.5states:3actions:2observations:2T:*identity O:*uniform R:0:*:*:*-5",
    ],
)
def test_all_that_the_reference_scanner_allows(text):
    model = from_text(text)
    assert (model.discount, model.minimize) == (0.5, False)
    assert arrays(model)[2].tolist() == [[-5] * 3, [0] * 3]


def test_an_mdp_with_every_form_of_reward_and_its_own_discount(tmp_path):
    text = "states: 2 actions: 3 values: cost discount: 0.5 start: 1 T: * identity "
    text += "R: 0\n9 9 9 9 R: 1 : 0 8 8 R: 1 : 1 : * 7 R: 2 : * : * : * 5"
    (tmp_path / "m.mdp").write_text(text)
    model = banach.load(tmp_path / "m.mdp", start=0)
    assert model.rewards.tolist() == [9, 8, 5, 9, 7, 5]
    banach.save(model, tmp_path / "m.banach")
    assert banach.solve(banach.load(tmp_path / "m.banach")).start.value == pytest.approx(10)


def test_wildcards_stay_unexpanded():
    text = "states: 30000 actions: 2 observations: 30000 T:*:*:* 0 T:* uniform T:* identity "
    model = from_text(text + "O:*:*:7 1 R:*:*:*:* 2 R:1:*:*:7 3")
    assert set(model.mdp.rewards) == {2, 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN + "O: go : a\n0.4 0.7", r"'go' leads to state 'a' sum to 1.1, not 1 \(line 9\)"),
        (PLAIN + "T: go : a : b 0.5", r"'go' in state 'a' sum to 1.5, not 1 \(lines 6 to 8\)"),
        (HEAD + "O: * uniform", "sum to 0, not 1. Give a T statement"),
        (HEAD + "T: * identity", "Say what is observed"),
        (PLAIN + "OO: go", "Line 8: Expected T, O or R, but found 'OO'"),
        (PLAIN + "T: goo : a : a 1", "Line 8: There is no action 'goo'. Did you mean 'go'"),
        (PLAIN + "T: go : 3 : a 1", "Line 8: There is no state 3"),
        (PLAIN + "T: go : a\n1 0\nR: go", "Line 10: Expected number 3 of the 3 .* on line 8"),
        (PLAIN + "T: go : a 1 0 0 0", "too many numbers"),
        (PLAIN + "R: go : a : a : x nan", "Line 8: Expected a reward"),
        (PLAIN + "R: go : a : a 1 1e999", "too large"),
        (PLAIN + "states: 4", "Line 8: `states` must come once"),
        (HEAD + "start: 0.5 0.2 0.1", r"sum to 0.8, not 1 \(line 6\)"),
        ("states: 2\nactions: L R\nobservations: 2", "Line 2: `R` is a keyword"),
        ("states: start goal", "Line 1: `start` is a keyword"),
        ("states: 1,000 actions: 1 T: * uniform", "Line 1: Expected a count .* found '1,000'"),
        ("states: a, b actions: 1 T: * uniform", "Line 1: Part the states with spaces"),
        (PLAIN + "R: go : a : a 0.5.5", "found '0.5.5'"),
        (PLAIN + "R:go:a:a:x-5\nR:go:a:a:*-5\nT: goo", "Line 8: There is no observation 'x-5'"),
        (PLAIN + "R:go:a:a:*-5\nT: goo", "Line 9: There is no action 'goo'"),
        ("states: a b states: b a", "given twice, and the two disagree"),
        ("states: 2 states: a b", "given twice, and the two disagree"),
        (PLAIN + "# banach: terminal: a\nR:go:*:*:* 1", "calls 'a' terminal, but it moves or pays"),
        ("states: a a", "Line 1: Two states are named 'a'"),
        ("discount: 95", "Line 1: .* write 0.95"),
        ("states: 2 actions: 1 O: * uniform", "needs `observations:`"),
        ("", "the header `states:`"),
        ("states: 99999999999 actions: 2", "Line 1: The header claims 99999999999 states"),
        ("states: 9000000 actions: 9000000", "The limits are"),
        ("states: 100000 actions: 1\nT: * uniform", "Line 2: This makes 10,000,000,000 entries"),
    ],
)
def test_faults_give_the_line(text, message):
    with pytest.raises(ModelError, match=message):
        from_text(text)


@pytest.mark.parametrize("ending", ["pomdp", "banach"])
@pytest.mark.parametrize("seed", range(12))
def test_write_then_read(tmp_path, seed, ending):
    model = with_discount(random_pomdp(seed).model(), 1 / 3)
    banach.save(model, tmp_path / f"m.{ending}")
    again = banach.load(tmp_path / f"m.{ending}")
    assert (again.discount, again.minimize) == (1 / 3, model.minimize)
    assert again.start == pytest.approx(model.start, rel=1e-15)
    assert (again.payoffs is None) == (model.payoffs is None)

    def outcomes(pomdp):
        mdp, cases = pomdp.mdp, joint(pomdp.mdp, pomdp.emissions)
        paid = [] if pomdp.payoffs is None else pomdp.payoffs
        return np.concatenate([*cases[2:], paid, mdp.transitions.toarray().ravel(), mdp.rewards])

    assert outcomes(again) == pytest.approx(outcomes(model), rel=1e-14, abs=1e-14)


@pytest.mark.parametrize("hidden", [False, True])
def test_a_terminal_state_does_not_keep_paying(tmp_path, hidden):
    model = banach.from_function("T", ["go"], lambda s, a: [(1, (0, "é"), 1)], terminal=[(0, "é")])
    banach.save(POMDP(model, lambda a, s: {"reset": 1}) if hidden else model, tmp_path / "m.pomdp")
    again = banach.load(tmp_path / "m.pomdp")
    assert again.states == ["T_0", "s0"]
    assert banach.solve(again, Discounted(0.9)).start.value == pytest.approx(1)


@pytest.mark.parametrize("minimize", [False, True])
def test_an_unavailable_action_is_never_the_best(tmp_path, minimize):
    def outcomes(state, action):
        return [(0.25, 1 - state, -1e-7), (0.25, 1 - state, 3), (0.5, state, len(action))]

    model = banach.from_function(
        0, lambda s: [["a", "bb"], ["ccc"]][s], outcomes, minimize=minimize
    )
    banach.save(model, tmp_path / "m.mdp")
    assert not re.search(r"\de", (tmp_path / "m.mdp").read_text())
    own, read = (banach.solve(m, Discounted(0.9)) for m in (model, banach.load(tmp_path / "m.mdp")))
    assert read.values == pytest.approx(own.values)
    assert dict(read.policy) == dict(own.policy)
    assert read.model.actions_at(1) == model.actions_at(1)
    as_others_read_it = from_text(re.sub("#.*", "", (tmp_path / "m.mdp").read_text()))
    assert dict(banach.solve(as_others_read_it, Discounted(0.9)).policy) == dict(own.policy)


@pytest.mark.parametrize("start", ["a", {"a": 0.25, "b": 0.75}, {"a": 0.5, "b": 0.5}])
def test_an_mdp_keeps_its_end_and_its_start(tmp_path, start):
    def outcomes(state, action):
        return [(1, "end", -5)] if action == "leave" else [(1, "b", 0)]

    model = restate(
        banach.from_function("a", ["leave", "wait"], outcomes, terminal="end"), start=start
    )
    banach.save(model, tmp_path / "m.mdp")
    again = banach.load(tmp_path / "m.mdp")
    assert (again.terminal_states, again.start.tolist()) == (["end"], model.start.tolist())
    assert banach.solve(again, banach.Total(must_end=True)).start.value == pytest.approx(-5)
    # The reference's grammar gives an MDP one state to start in, or no start.
    assert re.findall("^start.*", (tmp_path / "m.mdp").read_text(), re.M) in ([], ["start: a"])


def test_mangled_text_gives_only_a_model_error():
    rng, refused = np.random.default_rng(0), 0
    text = HEAD + "start include: a 1 T: go : a reset T: stay\n1 0 0 0 1 0 0 0 1 T: go : b uniform "
    text += "T: go : c : * 0 T:0:2:0 1 O: * uniform R: go : a 1 2 3 4 5 6 R: * : b : * : y -1.5"
    words = re.findall(r":|[^\s:]+", text)
    extras = [*words, "-1", "1e308", "9" * 5000, "\0", "²", "٣", "inf", "#", "identity", "exclude"]
    for _ in range(600):
        mangled = words.copy()
        for _ in range(rng.integers(1, 4)):
            at = rng.integers(len(mangled))
            mangled[at : at + rng.integers(3)] = [extras[rng.integers(len(extras))]] * rng.integers(
                2
            )
        try:
            from_text(" ".join(mangled[: rng.integers(4 * len(words))]))
        except ModelError:
            refused += 1
    assert 400 < refused < 600


@pytest.mark.parametrize("objective", [Discounted(0.95), banach.FiniteHorizon(4)])
def test_a_solution_is_saved_whole(tmp_path, objective):
    solution = banach.solve(banach.problems.tiger(), objective)
    banach.save(solution, tmp_path / "s.banach")
    again = banach.load(tmp_path / "s.banach")
    assert (again.start, again.loss, again.objective) == (solution.start, solution.loss, objective)
    assert again.to_frame().equals(solution.to_frame())
    assert again.history.equals(solution.history)
    banach.save(again.policy.graph, tmp_path / "g.banach")
    assert banach.load(tmp_path / "g.banach").to_frame().equals(solution.policy.graph.to_frame())


def test_exported_vectors_and_graph_satisfy_their_own_equations(tmp_path):
    model = banach.problems.tiger()
    solution = banach.solve(model)
    for ending in ("alpha", "pg", "dot"):
        banach.save(solution, tmp_path / f"s.{ending}")
    rows = np.array((tmp_path / "s.alpha").read_text().split(), float).reshape(-1, 3)
    vectors, (moves, sights, rewards) = rows[:, 1:], arrays(model)
    for node, action, *links in np.loadtxt(tmp_path / "s.pg", int):
        onward = (sights[action] * vectors[links].T).sum(axis=1)
        assert vectors[node] == pytest.approx(rewards[action] + 0.95 * moves[action] @ onward)
        assert rows[node, 0] == action
    assert (tmp_path / "s.dot").read_text().count('[label="listen"') == 3
    with pytest.raises(ModelError, match=r"not as m\.mdp"):
        banach.save(model, tmp_path / "m.mdp")
    with pytest.raises(ModelError, match=r"saved as \.pomdp"):
        banach.save(model, tmp_path / "m.csv")
