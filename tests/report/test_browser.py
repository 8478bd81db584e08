"""The explorer in headless Chromium. Every test also requires a silent console and no request.

They use the mouse and the keyboard. Playwright's `fill` and `dispatch_event` would send no key and
reach what is hidden, and so pass on a page that nobody can use.
"""

import json
import shutil

import numpy as np
import pytest

import refcomp as rc
from refcomp.examples import load_example
from refcomp.ir.inputs import random_inputs
from refcomp.profiler import Peaks
from refcomp.report import explorer
from tests.profiler.test_files import FIXTURE
from tests.profiler.test_megengine import SECTIONS
from tests.profiler.test_profile import pretend
from tests.report.models import AWKWARD, ROWS, START, awkward_graph, layer, nested, twins
from tests.report.test_page import chain, filtered

pytestmark = pytest.mark.extras
PEAKS = Peaks(100.0, 20.0, 2)
SMALL_SCREEN = {"width": 1024, "height": 768}


def profiled(graph, **options):
    with rc.profile() as profile:
        rc.compile(graph, **options)(*random_inputs(graph, 0))
    return profile


@pytest.fixture(scope="module")
def model():
    return profiled(rc.trace(layer, np.ones((4, 8), "f4")))


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, "these tests need Chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, tmp_path):
    file, problems, requests, pages = tmp_path / "page.html", [], [], []

    def visit(subject, peaks=PEAKS, **options):
        file.write_text(explorer(subject, peaks), "utf-8")
        pages.append(page := browser.new_page(offline=True, **options))
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert problems == []
    assert set(requests) == {file.as_uri()}


def node(page, name):
    return page.locator(f'.node[data-name="{name}"]')


def click_middle(page, element):
    """Click where the element is, on whatever is in front there."""
    element.scroll_into_view_if_needed()
    box = element.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def in_front(page, element):
    """The name of what the eye meets at the element's middle."""
    box = element.bounding_box()
    middle = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
    return page.evaluate("([x, y]) => document.elementFromPoint(x, y)?.dataset.name", middle)


def scroll_when_still(page):
    """How far the page is scrolled, once ten frames have passed without a move."""
    return page.evaluate(
        """async () => {
          for (let still = 0, last = scrollY; still < 10; last = scrollY) {
            await new Promise(requestAnimationFrame);
            still = scrollY === last ? still + 1 : 0;
          }
          return scrollY;
        }"""
    )


def click_everything(page):
    for step in page.locator("#passes button:visible").all() or [None]:
        if step:
            step.click()
        for box in page.locator(".node").all():
            page.click("#fit")
            box.click()
            assert page.text_content("#details h2") == box.get_attribute("data-name")
    for row in page.locator("tbody tr").all():
        row.locator("td").nth(2).click()
        assert "chosen" in row.get_attribute("class")
        name = row.get_attribute("data-name")
        assert page.text_content("#measured .caption .link") == name
        assert page.locator("#measured .bar.chosen").first.get_attribute("data-name") == name
        for dot in page.locator(".dot.chosen").all():
            dot.scroll_into_view_if_needed()
            assert in_front(page, dot) == name


def test_a_click_leads_from_the_source_line_to_the_code(visit, model):
    page = visit(model)
    node(page, "hidden").click()
    steps = page.locator(".trail > li")
    titles = ["Source", "Layout", "Fusion", "Loops", "Generated code"]
    assert steps.locator("h3").all_text_contents() == titles
    program = model.source
    facts = [
        "hidden = x @ np.ones",
        program.layouts["hidden"].reason,
        program.graph.nodes[0].attrs["reason"],
        str(program.plan.nests["hidden"]).strip(),
        program.kernel_source("hidden").strip(),
    ]
    for fact, text in zip(facts, steps.all_text_contents(), strict=True):
        assert fact in text
    assert page.locator(".node.heat3").get_attribute("data-name") == model.rows()[0].name
    assert "100 GFLOP/s" in page.text_content("#roofline")
    left, right = (page.locator(x).bounding_box() for x in ("#predicted", "#measured"))
    assert left["y"] == right["y"]
    narrow = page.locator("#inspector").bounding_box()["width"]
    page.click("#widen")
    assert page.locator("#inspector").bounding_box()["width"] > 1.5 * narrow


def test_stepping_through_the_passes(visit, model):
    page = visit(model)
    page.click("#passes button:has-text('decompose')")
    assert "4 added, 1 changed" in page.text_content("#details")
    assert sorted(page.locator(".node .mark").all_text_contents()) == [*"++++Δ"]
    node(page, "softmax.exp").click()
    assert "It is fused into softmax" in page.text_content("#details")
    page.click("#passes button:has-text('DCE')")
    assert node(page, "unused").count() == 0
    page.click("#details .link")  # a removed op is shown in the last pass that has it
    assert "The DCE pass removes it" in page.text_content("#details")
    page.keyboard.press("ArrowRight")
    assert page.text_content("#passes [aria-current=true] b") == "DCE"
    click_everything(page)


def test_pan_zoom_and_search(visit, model):
    page = visit(model)
    hidden = node(page, "hidden").locator("rect")
    before = hidden.bounding_box()
    page.click("#zoom-in")
    zoomed = hidden.bounding_box()
    assert zoomed["width"] == pytest.approx(1.3 * before["width"], rel=0.01)
    page.mouse.move(60, 400)
    page.mouse.down()
    page.mouse.move(100, 430, steps=3)
    page.mouse.up()
    moved = hidden.bounding_box()
    assert (moved["x"] - zoomed["x"], moved["y"] - zoomed["y"]) == pytest.approx((40, 30), abs=1)
    page.click("#fit")
    assert hidden.bounding_box() == pytest.approx(before, abs=1)
    page.click("#search")
    page.keyboard.type("EXP(")
    assert page.locator(".node.match").get_attribute("data-name") == "softmax"
    page.keyboard.press("Enter")
    assert (page.text_content("#found"), page.text_content("#details h2")) == ("1 of 1", "softmax")
    page.keyboard.type(" and nothing like it\n")
    assert page.text_content("#found") == "0 found"


def test_the_search_box_takes_every_key_and_gives_them_back(visit, model):
    page = visit(model)
    node(page, "hidden").click()
    page.keyboard.type("/jk/x")  # the first opens the box. In it, the page's keys are only letters.
    for key in ("ArrowLeft", "Backspace", "Home", "Delete"):
        page.keyboard.press(key)
    assert page.input_value("#search") == "kx"
    assert page.text_content("#passes [aria-current=true] b") == "fuse"
    assert page.text_content("#details h2") == "hidden"
    page.keyboard.press("Escape")
    page.keyboard.press("j")
    assert (page.input_value("#search"), page.text_content("#details h2")) == ("kx", "softmax")
    page.keyboard.press("/")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "zoom-out"


def test_with_nothing_chosen_k_starts_from_the_last_node(visit):
    page = visit(chain(3))
    page.keyboard.press("k")
    assert page.text_content("#details h2") == "n2"


def test_a_kernel_that_shares_code_shows_its_own(visit):
    x = np.ones((8, 8), "f4")
    page = visit(profiled(rc.trace(twins, x, x)))
    node(page, "second").click()
    code = page.locator(".trail > li").last.inner_text()
    assert "def second(" in code and "second = np.tanh(y @ y)" in code
    assert "shares the machine code of first" in code
    assert "x @ x" not in code


def test_a_filtered_page_says_so_and_predicts_nothing(visit):
    page = visit(filtered())
    summary = page.inner_text("#summary")
    assert "1 of 3 ops" in summary and "only waits and copies" in summary
    assert "10.0% of the time" in page.inner_text("#details")
    assert page.locator("#predicted").is_hidden()
    assert page.locator(".node.left-out").count() == 2
    node(page, "slow").click()
    assert "the profile leaves it out" in page.inner_text("#details")


def equal_ops(count):
    """A profile whose ops all have the same footprint and take a second each."""
    with rc.profile() as profile:
        pretend(chain(count), 0, **{f"n{n}": (n, n, n + 1) for n in range(count)})
    return profile


def test_every_dot_of_a_pile_comes_to_the_front_and_the_page_stays(visit):
    page = visit(equal_ops(4), None, viewport=SMALL_SCREEN)
    page.mouse.wheel(0, 5000)
    page.wait_for_function("() => scrollY > 0")
    scrolled, chosen, seen = scroll_when_still(page), page.locator(".dot.chosen"), []
    for _ in range(4):
        click_middle(page, chosen)
        assert scroll_when_still(page) == scrolled
        seen.append(in_front(page, chosen))
        assert seen[-1] == chosen.get_attribute("data-name") == page.text_content("#details h2")
    assert sorted(seen) == ["n0", "n1", "n2", "n3"]
    click_middle(page, page.locator('#measured .bar[data-name="n2"]'))
    assert (page.text_content("#details h2"), scroll_when_still(page)) == ("n2", scrolled)
    page.click("#roofline .caption .link")
    assert scroll_when_still(page) < scrolled
    assert page.locator("#workbench").bounding_box()["y"] > -1


def test_the_table_shows_every_row_when_asked(visit):
    page = visit(equal_ops(230), None)
    page.click("text=Show the other 30")
    page.locator("tbody tr").last.click()
    assert page.text_content("#details h2") == "n229"


def test_what_changed_lists_every_change_and_keeps_its_place(visit):
    b = rc.Builder()
    value = x = b.input("x", (2,))
    for n in range(400):
        value = b.tanh(value, name=f"dead{n}")
    page = visit(profiled(b.build(b.exp(x))), viewport=SMALL_SCREEN)
    page.click("#passes button:has-text('DCE')")
    assert page.locator(".change").count() == 400
    link = page.locator(".change .link:text-is('dead350')")
    link.scroll_into_view_if_needed()
    place = link.bounding_box()
    click_middle(page, link)
    assert page.text_content("#details h2") == "dead350"
    page.keyboard.press("ArrowRight")
    assert link.bounding_box() == place


@pytest.mark.parametrize("width", [360, 1024, 1366])
def test_every_pass_is_in_view(visit, width):
    page = visit(profiled(load_example("mlp")), viewport={"width": width, "height": 768})
    assert_passes_in_view(page)


def assert_passes_in_view(page):
    boxes = [button.bounding_box() for button in page.locator("#passes button").all()]
    assert len(boxes) > 5
    assert all(0 <= x["x"] <= page.viewport_size["width"] - x["width"] for x in boxes)


def test_megengines_sections_have_a_page(visit, tmp_path):
    (path := tmp_path / "net.json").write_text(json.dumps(SECTIONS))
    page = visit(rc.profiler.load(path), None)
    lane = page.locator("#measured text", has_text="CompNode").bounding_box()
    assert lane["x"] > page.locator("#measured").bounding_box()["x"]
    assert "on the" not in page.inner_text("#summary")
    click_everything(page)


def test_names_stay_text(visit):
    graph = awkward_graph()
    page = visit(profiled(graph, fuse=False, passes=()))
    assert page.text_content("h1") == graph.name
    assert page.locator(".node .name").all_text_contents() == ["<b>in</b>", *AWKWARD]
    assert sorted(page.locator("tbody .link").all_text_contents()) == sorted(AWKWARD)
    click_everything(page)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_both_themes_and_a_narrow_window(visit, model):
    def brightness():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0])

    page = visit(model, color_scheme="dark", viewport={"width": 360, "height": 700})
    assert brightness() < 50
    page.click("#theme")
    assert brightness() > 200
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.set_viewport_size({"width": 1000, "height": 700})
    page.wait_for_function("() => document.querySelector('.roof').getBBox().width > 280")


def recorded(run, **options):
    with rc.profile(**options) as profile:
        run()
    return profile


def one_task():
    with rc.Engine(2) as engine:
        engine.push(lambda: None)


X = np.ones((4, 8), "f4")
SUBJECTS = {
    "a graph": lambda: rc.trace(layer, X),
    "a graph with no boxes": lambda: (b := rc.Builder()).build(b.constant(1.0)),
    "a program": lambda: rc.compile(rc.trace(layer, X)),
    "a saved profile": lambda: rc.profiler.load(FIXTURE),
    "the interpreter": lambda: recorded(lambda: rc.interpret(rc.trace(layer, X), X)),
    "no ops": lambda: recorded(lambda: rc.interpret(rc.trace(lambda x: x, X), X)),
    "no elements": lambda: profiled(rc.trace(lambda x: x + 1, X[:0])),
    "all filtered out": lambda: recorded(lambda: rc.jit(layer)(X), only_waits_and_copies=True),
    "an engine": lambda: recorded(one_task),
    "two streams": lambda: profiled(rc.trace(lambda x: (x + 1, -x), X), streams=2, passes=()),
}


@pytest.mark.parametrize("subject", SUBJECTS)
def test_every_kind_of_page(visit, subject):
    page = visit(SUBJECTS[subject](), None)
    assert page.text_content("#summary")
    click_everything(page)
    assert not any(word in page.inner_text("body") for word in ("NaN", "undefined", "null"))


def test_minilm_is_under_five_megabytes(visit, tmp_path):
    profile = profiled(load_example("minilm"))
    page = visit(profile, viewport=SMALL_SCREEN)
    assert_passes_in_view(page)
    gaps = page.evaluate(
        """[...document.querySelectorAll(".aside")].map((aside) => {
          const label = aside.parentNode.querySelector(".label").getBBox();
          return aside.getBBox().x - label.x - label.width;
        })"""
    )
    assert len(gaps) > 50 and min(gaps) > 0
    assert (tmp_path / "page.html").stat().st_size < 5_000_000
    for step, (_, graph) in zip(page.locator("#passes button").all(), profile.passes, strict=True):
        step.click()
        assert page.locator(".node").count() == len(graph.inputs) + len(graph.nodes)


def test_loops_show_their_bodies_and_trips(visit):
    with rc.profile() as profile:
        rc.compile(rc.trace(nested, START, ROWS))(START, ROWS)
    page = visit(profile)
    assert "never ran" in node(page, "scan/cond.if_true/result.new").text_content()
    assert "each bar is all of a kernel's trips" in page.inner_text("#measured")
    page.locator('#hottest .link[data-name="scan/trip.new"]').click()
    assert "5 trips" in page.inner_text("#details")
    page.locator('#details .link[data-name="scan"]').click()
    assert "It repeats for 5 trips" in page.inner_text("#details")
    page.locator("#passes button").first.click()
    assert node(page, "scan/cond.if_true/sqrt").locator(".within").count() == 1
