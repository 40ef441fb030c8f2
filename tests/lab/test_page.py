"""The page in Chromium. `visit` also fails a test for any console message or outside request."""

import re
from decimal import Decimal
from itertools import islice
from urllib.parse import urlsplit

import numpy as np
import pytest
from browser import PHONE

import banach
from banach import learn, textbook
from banach.lab.learners import TemporalDifferences
from banach.lab.presets import PRESETS
from banach.lab.server import REDIRECT

pytestmark = pytest.mark.slow

GOAL = banach.Discounted(0.95)
ROUTES = PRESETS["Two routes"]
MARKUP = "</script><b>x"
CLIPPED = "all => all.filter(n => n.scrollWidth > n.clientWidth).map(n => n.textContent)"


@pytest.fixture(autouse=True)
def _shorter_runs(monkeypatch):
    monkeypatch.setattr(TemporalDifferences, "limit", 200_000)


def settled(page):
    """Wait for the answer to every change so far. The first may have kernels to compile."""
    page.wait_for_selector("main[aria-busy=false]")
    return page


def texts(page, selector, side=0):
    return settled(page).locator(".panel").nth(side).locator(selector).all_text_contents()


def assert_shown(shown, values):
    """Each text is its value, rounded to the digits that it has."""
    assert len(shown) == len(values) > 0
    for text, value in zip(shown, values, strict=True):
        number = Decimal(text.replace("\N{MINUS SIGN}", "-").replace(",", ""))
        assert abs(float(number) - value) <= 0.5001 * 10.0 ** number.as_tuple().exponent, text


def assert_board(page, model, values, side=0, columns=8):
    numbers = settled(page).locator(".panel").nth(side).locator(".number")
    shown = dict(numbers.evaluate_all("all => all.map(n => [+n.dataset.place, n.textContent])"))
    live = [(k, state) for k, state in enumerate(model.states) if model.actions_at(state)]
    assert len(shown) == len(live)
    assert_shown([shown[r * columns + c] for _, (r, c) in live], [values[k] for k, _ in live])


def world(layout=ROUTES.layout, slip=ROUTES.slip):
    return banach.problems.gridworld(layout, slip=slip, step_reward=ROUTES.step_reward)


def positions(page):
    return [texts(page, ".position", side)[0].split(" ·")[0] for side in (0, 1)]


def test_the_numbers_shown_are_the_librarys(visit, lab):
    page, model, cell = visit(lab).page, world(), (2, 5)
    before, now = islice(textbook.value_iteration(model, GOAL), 6, 8)
    assert_board(page, model, now.values)
    assert_shown(texts(page, "td.q"), list(now.q[cell].values()))
    assert_shown(texts(page, ".result .value"), [now.values[model.states.index(cell)]])
    # Going right from beside the pit: into it, or a slip to either side.
    row = "tbody tr:nth-child(2) "
    assert texts(page, row + ".reward") + texts(page, row + ".chance") == [
        "\N{MINUS SIGN}0.82",
        *("0.8", "0.1", "0.1"),
    ]
    ahead = [before.values[model.states.index(state)] for state in ((2, 6), (2, 5), (3, 5))]
    assert_shown(texts(page, row + ".next"), ahead)

    how = {"exploration": learn.EpsilonGreedy(0.2), "step_size": 0.2, "episode_steps": 104}
    run = learn.q_learning(model, GOAL, 1500, **how)
    assert_board(page, model, run.values, side=1)
    assert_shown(texts(page, ".estimate", 1), list(run.q[cell].values()))
    scores = texts(page, ".error, .loss, .true-start", 1)
    assert_shown(scores, [run.latest["value_error"], run.latest["loss"], run.exact])
    last = run.last_step
    assert_shown(texts(page, ".update .after", 1), [run.q[last.state, last.action]])
    agent = page.locator(".agent").nth(1).get_attribute("data-place")
    assert divmod(int(agent), 8) == last.next_state

    page.get_by_role("radio", name="Q", exact=True).check()
    assert_shown(texts(page, ".number[data-place='21']", 1), list(run.q[cell].values()))
    page.get_by_role("radio", name="Error").check()
    assert_board(page, model, np.abs(now.values - banach.solve(model, GOAL).values))
    page.get_by_role("radio", name="Occupancy").check()
    assert_board(page, model, banach.chains.occupancy(banach.chains.under(model, now.policy), GOAL))
    page.get_by_role("radio", name="Empowerment").check()
    assert_board(page, model, banach.information.empowerment(model, 2, tolerance=0.004))


def test_stepping_playing_and_rewinding(visit, lab):
    page = settled(visit(lab).page)
    opening = texts(page, ".number", 1)
    page.click("#forward")
    assert positions(page) == ["Sweep 9", "Step 1,501"]
    page.click("#play")
    page.get_by_text(re.compile(r"Sweep [1-9]\d")).wait_for()
    page.get_by_role("button", name="Pause").click()
    page.click("#end")
    assert [texts(page, ".badge", side) for side in (0, 1)] == [["Converged"], ["Limit"]]
    page.click("#back")
    assert (texts(page, ".badge"), positions(page)[1]) == ([""], "Step 199,999")
    page.locator(".scrubber").nth(1).fill("1500")
    assert texts(page, ".number", 1) == opening
    page.click("#restart")
    assert positions(page) == ["Sweep 0", "Step 0"]
    assert set(texts(page, ".number")) == {"0.00"}

    for algorithm in ("policy_evaluation", "policy_iteration", "td", "sarsa", "reinforce"):
        page.locator(".algorithm").first.select_option(algorithm)
        page.click("#forward")
        assert re.match(r"(Sweep|Round|Step) 1\b", positions(page)[0])


def test_a_converged_planner_follows_drawing_and_sliders(visit, lab):
    page = visit(lab + "#layout=...G/..../..../S...&panel=policy_iteration~~~~~999").page

    def check(layout, slip=0.2, discount=0.95):
        model = world(layout, slip)
        best = banach.solve(model, banach.Discounted(discount))
        assert_board(page, model, best.values, columns=4)

    def centre(row, column):
        box = settled(page).locator(".board").first.bounding_box()
        return box["x"] + box["width"] * (column + 0.5) / 4, box["y"] + box["height"] * (
            row + 0.5
        ) / 4

    page.get_by_role("radio", name="Wall").check()
    page.mouse.move(*centre(1, 0))
    page.mouse.down()
    page.mouse.move(*centre(1, 2))  # in one jump
    page.mouse.up()
    check("...G/###./..../S...")
    page.get_by_role("radio", name="Pit").check()
    page.mouse.click(*centre(3, 3))
    page.fill("#slip", "0.5")
    page.fill("#discount", "0.8")
    check("...G/###./..../S..X", 0.5, 0.8)

    page.wait_for_url(re.compile("S..X&slip=0.5.*discount=0.8"))
    page.reload()
    check("...G/###./..../S..X", 0.5, 0.8)


def test_the_keyboard_reaches_every_control_and_draws(visit, lab):
    page = settled(visit(lab + "#layout=..../..../S...&selected=0").page)
    controls = page.locator(":is(button, input, select, summary, [tabindex]):visible")
    groups = controls.evaluate_all("all => new Set(all.map(n => n.name || n)).size")
    reached = set()
    for _ in range(groups):
        page.keyboard.press("Tab")
        reached.add(controls.evaluate_all("all => all.indexOf(document.activeElement)"))
    assert len(reached - {-1}) == groups

    def press(selector, keys):
        page.locator(selector).first.focus()
        for key in keys.split():
            page.keyboard.press(key)

    press(".board", "ArrowRight w ArrowRight ArrowRight g ArrowDown p ArrowDown w e")
    press("[name=tool]:checked", "ArrowRight")  # the wall
    press(".board", "ArrowLeft Space ArrowUp Enter Control+z ArrowLeft s ArrowDown")
    press(".board", "Shift+ArrowLeft")
    press("#discount", "ArrowLeft")
    press("#end", "Enter")
    model = world(".#.G/.S.X/###.")
    assert_board(page, model, banach.solve(model, banach.Discounted(0.94)).values, columns=4)
    assert page.text_content("#spoken") == "(2, 0). This is a wall."
    for key in ("Space", "l", "l", "j"):  # a step is from where the panel has really got to
        press("#restart", key)
        settled(page)
    assert positions(page) == ["Sweep 1", "Step 1"]


def test_a_grid_with_no_floor_says_so_and_can_be_mended(visit, lab):
    page = visit(lab + "#layout=%23G&selected=0&discount=lots&panel=nothing").page
    assert "nowhere to stand" in settled(page).text_content("#notice")
    page.locator(".board").first.press("e")
    assert settled(page).locator("#notice").is_hidden()


def test_a_bookmark_and_a_page_left_open_follow_a_restart_with_another_model(visit, serve):
    page = settled(visit(address := serve()).page)
    page.click("#forward")
    page.wait_for_url(re.compile("~9&"))
    bookmark = settled(page).url
    assert "token" not in bookmark
    serve.stop_last()
    serve(banach.problems.riverswim(), "river", urlsplit(address).port)
    page.click("#forward")
    page.get_by_text("6 states").wait_for()
    assert positions(page)[0] == "Sweep 10"
    (tab := page.context.new_page()).goto(bookmark)
    assert positions(tab)[0] == "Sweep 9"


def test_a_browser_needs_the_token_which_a_local_file_can_give(chromium, lab, tmp_path):
    (opener := tmp_path / "open.html").write_text(REDIRECT.format(lab))
    with chromium.new_context() as context:
        page, bare = context.new_page(), lab.split("?")[0]
        assert page.goto(bare).status == 403
        assert "needs its token" in page.content()
        page.goto(opener.as_uri(), wait_until="commit")
        page.wait_for_selector("main[aria-busy=false]", timeout=300_000)
        assert page.goto(bare + "setup").status == 200


def test_a_drawing_made_while_it_plays_outlasts_a_reload(visit, lab):
    page = settled(visit(lab + "#layout=..../S..G&selected=0&panel=q_learning").page)
    page.click("#play")
    page.locator(".board").first.press("w")
    page.wait_for_url(re.compile("layout=%23.../"))
    assert page.get_by_role("button", name="Pause").is_visible()
    page.locator(".board").first.press("p")
    page.reload()  # at once, before the address has caught up
    page.wait_for_url(re.compile("layout=X.../"))


def test_a_models_names_stay_text(visit, serve):
    outcomes = {MARKUP: [(0.5, MARKUP, 1), (0.5, "end", 2)], "start": [(1, MARKUP, 3)]}
    model = banach.from_function(
        "start", ["<i>go"], lambda s, _: outcomes[s], terminal=["end"], minimize=True
    )
    page = visit(serve(model, "<u>file") + "#panel=value_iteration~~~~~999&panel=td~~~~~2").page
    settled(page).locator(".board").first.press("ArrowRight")
    assert texts(page, ".backup h3") == [f"Bellman backup at {MARKUP}"]
    assert MARKUP in texts(page, ".node .name")
    assert f"<i>go from {MARKUP} to" in texts(page, ".story", 1)[0]
    assert page.text_content("#model strong") == "<u>file"
    assert page.locator("b, u, script:not([src])").count() == 0
    assert texts(page, ".result")[0].startswith("min Q")
    value = 1.5 / (1 - 0.95 / 2)
    assert_shown(texts(page, ".result .value"), [value])
    assert_shown(texts(page, ".number[data-place='0']"), [3 + 0.95 * value])
    page.get_by_role("radio", name="Q", exact=True).check()
    assert texts(page, ".sector title")[-1] == "<i>go: 2.857"


def test_long_names_and_large_sums_stay_apart(visit, serve):
    names = [f"A customer who has been with us for many years, group {k}" for k in "AB"]
    model = banach.from_function(names[0], ["go"], lambda *_: [(1, names[1], 1_234_567)])
    page = visit(serve(model) + "#panel=value_iteration~~~~~999").page
    assert sorted(name[-7:] for name in texts(page, ".node .name")) == ["group A", "group B"]
    assert texts(page, ".true-start") == ["24,691,340"]
    assert page.locator(".scores dd").evaluate_all(CLIPPED) == []


def test_a_narrow_screen_needs_no_sideways_scroll_and_draws_by_touch(visit, lab):
    page = settled(visit(lab, PHONE, has_touch=True).page)
    page.get_by_role("radio", name="Goal").tap()
    page.locator(".board").first.tap(position={"x": 5, "y": 5})
    assert texts(page, ".prize").count("+1") == 2
    assert page.locator("aside .reading").evaluate_all(CLIPPED) == []
    page.select_option("#preset", "Large rooms")
    for width in (PHONE[0], 800):
        settled(page).set_viewport_size({"width": width, "height": 1000})
        page.evaluate("new Promise(requestAnimationFrame)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
