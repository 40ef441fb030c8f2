import math

import numpy as np
import pytest
from browser import PHONE

import banach
from banach.cli import run
from banach.views import limits
from banach.views.pages import listing

D = banach.Discounted(0.9)
ODD = "</script><b>x"


def machine():
    rows = {
        (ODD, "run"): [(0.8, ODD, 10), (0.2, "worn", 10)],
        ("worn", "run"): [(1, "worn", 4)],
        ("worn", "<i>{{fix}}"): [(1, ODD, 0)],
    }
    return banach.from_function(ODD, lambda s: [a for x, a in rows if x == s], lambda *x: rows[x])


@pytest.fixture
def show(visit, tmp_path):
    def opened(html, **options):
        (tmp_path / "page.html").write_text(html, encoding="utf-8")
        return visit((tmp_path / "page.html").as_uri(), **options).page

    return opened


def rows(page, where):
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    header, *body = page.locator(f"{where} tr").evaluate_all(cells)
    return [dict(zip(header, row, strict=True)) for row in body]


@pytest.mark.slow
def test_the_numbers_are_the_closed_forms_and_labels_stay_text(show):
    habit = {ODD: "run", "worn": "run"}
    page = show(banach.report(machine(), D, policy=habit, title=ODD).html, size=PHONE)
    best, own = 10 / 0.118, 17.2 / 0.28
    shown = {x: float(page.inner_text(f"#{x}")) for x in ("value", "own-value", "lower", "upper")}
    assert (shown["value"], shown["own-value"]) == pytest.approx((best, own), rel=1e-6)
    assert shown["lower"] <= best <= shown["upper"]
    assert float(page.inner_text("#gain")) == pytest.approx(best - own, rel=1e-3)
    first, second = rows(page, "#table")
    assert (first["state"], second["action"], page.title()) == (ODD, "<i>{{fix}}", ODD)
    assert first["share of time"] == f"{100 / 1.18:.1f}%"
    [call], [worse] = rows(page, "#close-calls"), rows(page, "#comparison")
    assert float(call["margin"]) == pytest.approx(0.09 * best - 4, rel=1e-3)
    assert (worse["state"], worse["share of the loss"]) == ("worn", "100%")
    assert page.locator("b", has_text="x").all_text_contents() == ["<i>{{fix}}"]
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE[0]


@pytest.mark.slow
def test_the_keyboard_works_every_control(show):
    solution = banach.solve(banach.problems.gridworld(["S...." + "G", *["." * 6] * 4]), D)
    page = show(banach.report(solution).html, color_scheme="dark")
    press = page.keyboard.press
    for key in ("Tab", "ArrowRight", "Tab", "ArrowDown"):
        press(key)
    assert "share of its time" in page.inner_text("figure:visible figcaption")
    state, action, value, _ = page.locator("figure:visible .readout b").all_text_contents()
    assert (state, action) == ("(1, 0)", solution.policy[1, 0])
    assert float(value) == pytest.approx(solution.values[solution.model.states.index((1, 0))])
    for key in ("Tab", "Tab", "3", ",", "4"):
        press(key)
    assert [row["state"] for row in rows(page, "#table")] == ["(3, 4)"]
    for key in (*["Backspace"] * 3, *["Tab"] * 4, "Enter"):
        press(key)
    values = [float(row["value"]) for row in rows(page, "#table")]
    page.focus("#next")
    press("Enter")
    values += [float(row["value"]) for row in rows(page, "#table")]
    assert values == pytest.approx(np.sort(solution.values))


@pytest.mark.slow
def test_a_search_finds_the_action_of_a_state_with_no_row(show, monkeypatch):
    monkeypatch.setattr(listing, "ROW_BYTES", 2000)
    labels = [f"é{'<' * (k % 3)}{k}" for k in range(300)]
    model = banach.from_function(
        dict.fromkeys(labels, 1 / 300), lambda _: range(3), lambda s, a: [(1, s, a == s.count("<"))]
    )
    page = show(banach.report(model, D).html)
    assert int(page.inner_text("#status").split()[-1]) < 50
    page.fill("#search", "É<<299")
    page.wait_for_selector("#table td:text-is('é<<299')")
    assert [(row["action"], row["value"]) for row in rows(page, "#table")] == [("2", "")]
    page.fill("#search", "é<")
    page.get_by_text("1 to 20 of 200").wait_for()


@pytest.mark.slow
def test_long_irregular_labels_cannot_pass_the_size_limit():
    rng = np.random.default_rng(0)
    labels = [rng.bytes(80).hex() + "<" * 40 for _ in range(22_000)]
    model = banach.from_function(
        dict.fromkeys(labels, 1 / len(labels)), lambda _: "a", lambda s, _: [(1, s, 1)]
    )
    html = banach.report(model, D).html
    assert len(html.encode()) < 2.5e6
    assert "The most visited states" in html


@pytest.mark.parametrize(
    ("objective", "value"),
    [(banach.FiniteHorizon(2), 18.8), (banach.Average(), 50 / 6), (banach.Total(), math.inf)],
)
@pytest.mark.slow
def test_every_objective_has_a_report(show, objective, value):
    own = banach.evaluate(machine(), lambda _: "run", objective)
    page = show(banach.report(own).html, java_script_enabled=False)
    shown = [float(page.inner_text(x).replace("∞", "inf")) for x in ("#value", "#own-value")]
    assert shown == pytest.approx([value, own.start.value])


def test_large_sums_and_long_labels_can_be_read_on_a_phone(show):
    labels = [f"A customer who has been with us for many years, in group {k}" for k in "AB"]
    costs = {"keep on as before, and wait for the customer to ring": 1_094_638.5, "ring": 10**6}
    model = banach.from_function(
        dict.fromkeys(labels, 0.5), list(costs), lambda s, a: [(1, s, costs[a])], minimize=True
    )
    habit = dict.fromkeys(labels, next(iter(costs)))
    page = show(banach.report(model, banach.Discounted(0.95), policy=habit).html, size=PHONE)
    shown = [page.inner_text(x) for x in ("#value", "#own-value", "#gain")]
    assert shown == ["20,000,000", "21,892,770", "1,892,770"]
    assert "costs 1892770 more" in page.inner_text("#comparison")
    assert rows(page, "#close-calls")[0]["margin"] in ("94638", "94639")
    clipped = "all => all.filter(cell => cell.scrollWidth > cell.clientWidth).length"
    assert page.locator("td, dt").evaluate_all(clipped) == 0
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE[0]


def test_a_report_claims_no_more_than_is_proven():
    rough = banach.certify(machine(), 0.0, D)
    html = banach.report(rough, policy={ODD: "run", "worn": "run"}).html
    assert ("Best policy so far" in html, 'id="gain">not proven<' in html) == (True, True)
    late = banach.report(machine(), banach.FiniteHorizon(9), policy=lambda _: "run")
    assert "Later decisions lose too" in late.html  # at the start, running is the only choice
    idling = banach.from_function(
        "here",
        ["idle", "try"],
        lambda s, a: [(1, s, 0) if a == "idle" else (1, 0, 1)],
        terminal=[0],
    )
    assert "may put off the goal for ever" in banach.report(idling, banach.Total()).html


@pytest.mark.slow
def test_a_computed_model_too_large_to_store_is_refused_before_it_is_solved(monkeypatch):
    model = banach.from_step(range(30), actions=2, step=lambda s, a: ((s + a) % 30, 1.0 * a))
    assert 'id="value">10<' in banach.report(model, D).html
    monkeypatch.setattr(limits, "MOST_TRANSITIONS", 59)
    monkeypatch.setattr("banach.views.pages.report.solve", None)
    with pytest.raises(banach.ModelError, match="up to 59 transitions if those are computed"):
        banach.report(model, D)


def test_a_pomdp_has_its_bounds_and_plan(show):
    solution = banach.solve(banach.problems.tiger(), D)
    page = show(banach.report(solution).html)
    assert float(page.inner_text("#lower")) <= solution.start.lower
    assert float(page.inner_text("#value")) == pytest.approx(solution.start.value)
    assert rows(page, "#table")[0]["action"] == solution.policy.act()
    assert f'id="value">{solution.start.value:.9f}' in banach.report(solution, tolerance=1e-8).html


def test_the_command_writes_the_page_or_refuses_at_once(tmp_path, capsys):
    command = ["report", "gridworld", "--total", "-o"]
    assert run([*command, str(tmp_path / "model.csv")]) == 2
    assert run([*command, str(tmp_path / "a.html"), "--axis", "depth"]) == 2
    assert "no state variable 'depth'" in capsys.readouterr().err
    assert run([*command, str(tmp_path / "b.html")]) == 0
    [page] = tmp_path.iterdir()
    assert 'id="value">0.7053' in page.read_text(encoding="utf-8")


@pytest.mark.slow
def test_displays_in_jupyter_keep_labels_as_text(show):
    model = machine()
    best = banach.solve(model, D)
    things = [
        model,
        banach.chains.under(model, best.policy),
        best,
        banach.evaluate(model, lambda _: "run", D),
        banach.learn.q_learning(model, D, steps=100),
        banach.problems.inventory(),
    ]
    page = show("<meta charset=utf-8>" + "".join(thing._repr_html_() for thing in things))
    cards = page.locator(".card").all_inner_texts()
    assert all(ODD in card for card in cards[:4])
    assert ["Best policy" in card for card in cards[2:4]] == [True, False]
    assert f"{10 / 0.118:.5f}" in cards[2]
    assert (len(cards), page.locator("script").count()) == (6, 0)


def test_states_that_a_policy_leaves_out_have_no_action_and_no_number():
    model = banach.problems.gridworld("S.G/...", slip=0)
    own = banach.evaluate(model, {(0, 0): "right", (0, 1): "right"}, D)
    for page in own._repr_html_(), banach.report(own).html:
        assert "(no action)" in page
        assert not any(word in page for word in (">nan<", '"nan"', ">None<"))
    assert "In no state is your action surely worse" in page
    machine = banach.problems.machine_replacement()
    assert ">nan<" not in banach.evaluate(machine, {0: "replace", 1: "replace"}, D)._repr_html_()
