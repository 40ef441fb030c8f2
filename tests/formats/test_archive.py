import datetime
import io
import json
import pickle
import zipfile
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import banach
from banach import ModelError
from banach.models.policies.coerce import as_policy

LABELS = [
    *(1, "1", 2.5, None, False, -(10**30), float("inf"), "\ud800", b"x", 2j),
    *((), (1, ("a", 0.5)), frozenset({1, (2, 3)}), Fraction(1, 3), Decimal("0.10")),
    *(datetime.date(2024, 1, 2), datetime.datetime(2024, 1, 2, 3, 4)),
]


def random_model(seed, by_outcome=True):
    random = np.random.default_rng(seed)

    def outcomes(state, action):
        for weight in random.dirichlet(np.ones(30)) * (1 + 1e-6):
            yield weight, int(random.integers(8)), random.normal() if by_outcome else 0.3

    start = dict(enumerate(random.dirichlet(np.ones(8))))
    return banach.from_function(start, "yx", outcomes, terminal=[7], minimize=seed % 2 == 1)


def arrays(model):
    first_pair, rows, rewards, _ = model.dynamics
    parts = [model.start, model.pair_actions, first_pair, *rows, rewards, model.dynamics.sizes()]
    return [part.tolist() for part in parts]


@pytest.fixture
def path(tmp_path):
    banach.save(random_model(0), tmp_path / "model.banach")
    return tmp_path / "model.banach"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    contents = json.loads(members["banach.json"])
    change(contents, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (members | {"banach.json": json.dumps(contents)}).items():
            archive.writestr(name, data)


@pytest.mark.parametrize("seed", range(8))
def test_a_model_comes_back_to_the_last_bit(path, seed):
    model = random_model(seed, by_outcome=seed < 4)
    banach.save(model, path)
    back, written = banach.load(path), path.read_bytes()
    assert arrays(back) == arrays(model)
    assert back.to_frame().equals(model.to_frame())
    banach.save(back, path)
    assert path.read_bytes() == written


def test_a_chain_comes_back(path):
    chain = banach.MarkovChain(np.random.default_rng(0).dirichlet([1] * 3, 3), "abc", start="b")
    banach.save(chain, path)
    back = banach.load(path)
    assert back.to_frame().equals(chain.to_frame())
    assert back.start.tolist() == [0, 1, 0]


def test_labels_keep_their_types(path):
    n = len(LABELS)
    banach.save(banach.from_arrays([np.eye(n)], np.zeros(n), state_names=LABELS), path)
    assert list(map(repr, banach.load(path).states)) == list(map(repr, LABELS))


def test_labels_that_need_code_are_refused_or_spelt(path):
    @dataclass(frozen=True)
    class Stock:
        level: int

    model, before = banach.from_function(Stock(1), "x", lambda s, a: [(1, s, 0)]), path.read_bytes()
    with pytest.raises(ModelError, match="labels_as_text"):
        banach.save(model, path)
    assert path.read_bytes() == before
    banach.save(model, path, labels_as_text=True)
    assert banach.load(path).pairs == [(str(Stock(1)), "x")]


def test_loading_can_restate_a_model(path):
    model = banach.load(path, start=2, terminal=[0], minimize=True)
    assert (model.start[2], model.terminal_states, model.minimize) == (1, [0, 7], True)


def test_stages_are_saved_as_changes(path):
    model = random_model(0)
    rules = [as_policy(model, list(actions)) for actions in ("xxxxxxxx", "xyxxxxyx", "yyxxxxxx")]
    stages = [rules[0], *[rules[1]] * 3000, rules[2], rules[0]]
    size = path.stat().st_size
    banach.save(banach.StagedPolicy(model, stages), path)
    assert path.stat().st_size < size + 3000
    back = banach.load(path)
    assert back.horizon == 3003
    for steps_left in (1, 2, 3001, 3002, 3003):
        assert dict(back.at(steps_left)) == dict(stages[steps_left - 1])


def test_damage_is_refused_or_harmless(path):
    whole, truth, random = path.read_bytes(), arrays(banach.load(path)), np.random.default_rng(0)
    refused = 0
    for place in random.integers(len(whole), size=300):
        flipped = bytearray(whole)
        flipped[place] ^= 1 << random.integers(8)
        path.write_bytes(flipped)
        try:
            assert arrays(banach.load(path)) == truth
        except ModelError:
            refused += 1
    assert refused > 250
    for length in (0, 10, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ModelError, match=r"model\.banach is damaged"):
            banach.load(path)


@pytest.mark.parametrize("change", [{"version": 2}, {"kind": "os.system"}])
def test_a_newer_file_is_refused(path, change):
    rewrite(path, lambda contents, _: contents.update(change))
    with pytest.raises(ModelError, match=r"newer Banach.*Upgrade"):
        banach.load(path)


@pytest.mark.parametrize("member", range(7))
@pytest.mark.parametrize("spoil", [lambda x: x[:-1], lambda x: x.astype(object), lambda x: x + 99])
def test_arrays_that_do_not_fit_never_reach_a_kernel(path, member, spoil):
    def change(_, members):
        array, buffer = np.load(io.BytesIO(members[f"{member}.npy"])), io.BytesIO()
        np.save(buffer, spoil(array * np.nan if member == 6 else array))
        members[f"{member}.npy"] = buffer.getvalue()

    rewrite(path, change)
    with pytest.raises(ModelError, match="damaged"):
        banach.load(path)


def test_other_files_are_refused(tmp_path):
    (tmp_path / "a.banach").write_bytes(pickle.dumps(random_model(0)))
    np.savez(tmp_path / "a.npz", P=np.eye(2))
    for name, message in [("a.banach", "not saved by"), ("a.npz", "from_arrays"), ("a.py", "runs")]:
        with pytest.raises(ModelError, match=message):
            banach.load(tmp_path / name)
    with pytest.raises(ModelError, match="path comes second"):
        banach.save("a.banach", "b.banach")


def test_a_random_policys_loops_are_saved(tmp_path):
    model = banach.from_function(0, ["a", "b"], lambda state, action: [(1, 0, 1)])
    priced = banach.evaluate(model, {0: {"a": 0.25, "b": 0.75}}, banach.Total())
    banach.save(priced, tmp_path / "priced.banach")
    [loop] = banach.load(tmp_path / "priced.banach").loops
    assert loop == (float("inf"), [(0, {"a": 0.25, "b": 0.75})])
