"""The explorer in headless Chromium. Every test also requires a silent console and no request."""

import shutil

import numpy as np
import pytest

import refcomp as rc
from refcomp.examples import load_example
from refcomp.ir.inputs import random_inputs
from refcomp.profiler import Peaks
from refcomp.report import explorer
from tests.profiler.test_files import FIXTURE
from tests.report.models import AWKWARD, awkward_graph, layer

pytestmark = pytest.mark.extras
PEAKS = Peaks(100.0, 20.0, 2)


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


def click_everything(page):
    for step in page.locator("#passes button:visible").all() or [None]:
        if step:
            step.click()
        for box in page.locator(".node").all():
            page.click("#fit")
            box.click()
            assert page.text_content("#details h2") == box.get_attribute("data-name")
    for mark in page.locator(".bar, .dot, tbody tr").all():
        mark.dispatch_event("click")
        assert "chosen" in mark.get_attribute("class")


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
    page.fill("#search", "EXP(")
    assert page.locator(".node.match").get_attribute("data-name") == "softmax"
    page.press("#search", "Enter")
    assert (page.text_content("#found"), page.text_content("#details h2")) == ("1 of 1", "softmax")
    page.fill("#search", "nothing like it")
    page.press("#search", "Enter")
    assert page.text_content("#found") == "0 found"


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
    page = visit(profile)
    assert (tmp_path / "page.html").stat().st_size < 5_000_000
    for step, (_, graph) in zip(page.locator("#passes button").all(), profile.passes, strict=True):
        step.click()
        assert page.locator(".node").count() == len(graph.inputs) + len(graph.nodes)
