"""The tuner, on a timer that reads a program's choices, so that nothing here is timed."""

import itertools
import json

import numpy as np
import pytest

import refcomp as rc
from refcomp.tuning import contest, tune
from tests.support import assert_close

X = np.linspace(-1, 1, 6 * 200, dtype=np.float32).reshape(6, 200)
GRAPH = rc.trace(lambda x: x * 2 + 1, X)


def width_of(program):
    (nest,) = program.plan.nests.values()
    return next(choice.value for choice in nest.choices if choice.name == "width")


def narrower_is_faster(program, inputs):
    """Down to four elements."""
    return dict.fromkeys(program.plan.nests, 1.0 + max(width_of(program), 4))


def tuned(path, trials=1000, timer=narrower_is_faster, graph=GRAPH):
    return tune(graph, path, trials + 0.5, timer=timer, clock=itertools.count().__next__, threads=1)


def compiled(path, graph=GRAPH, threads=1):
    return rc.compile(graph, tuning=path, threads=threads)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("tuning") / "tuning.json"
    return tuned(path), path


@pytest.fixture
def edited(finished, tmp_path):
    """The finished file, after a change to its one kernel's entry."""

    def edit(**fields):
        document = json.loads(finished[1].read_text())
        (entry,) = document["machines"][0]["kernels"].values()
        entry.update(fields)
        (tmp_path / "edited.json").write_text(json.dumps(document))
        return tmp_path / "edited.json"

    return edit


def test_it_climbs_to_the_best_choice_and_compile_uses_it(finished):
    outcome, path = finished
    program = compiled(path)
    assert outcome.is_exhausted and max(outcome.ratios) < 1
    assert width_of(program) == 4 < width_of(rc.compile(GRAPH, threads=1))
    assert "it was tuned, in tuning.json" in program.explain()
    assert_close(program(X), X * 2 + 1)


def test_a_search_in_two_parts_makes_the_same_trials(finished, tmp_path):
    assert len(tuned(tmp_path / "t.json", trials=2).attempts) == 2
    tuned(tmp_path / "t.json")
    assert (tmp_path / "t.json").read_text() == finished[1].read_text()


def test_an_equal_kernel_under_other_names_shares_the_tuning(finished):
    assert width_of(compiled(finished[1], rc.trace(lambda other: other * 5 + 7, X))) == 4


def test_noise_keeps_nothing(tmp_path):
    rng = np.random.default_rng(0)

    def noise(program, inputs):
        return dict.fromkeys(program.plan.nests, rng.uniform(0.8, 1.2))

    outcome = tuned(tmp_path / "t.json", 2, noise)
    assert [x.trial.verdict for x in outcome.attempts] == ["not faster"] * 2


def test_a_wrong_answer_is_never_kept(tmp_path, monkeypatch):
    default, answer_of = width_of(rc.compile(GRAPH, threads=1)), contest.answer_of

    def wrong_if_narrower(program, inputs):
        return [x + (width_of(program) < default) for x in answer_of(program, inputs)]

    monkeypatch.setattr(contest, "answer_of", wrong_if_narrower)
    outcome = tuned(tmp_path / "t.json")
    assert "disagrees" in [x.trial.verdict for x in outcome.attempts]
    assert outcome.tuned_kernels == 0


def test_choices_that_lose_the_final_rounds_are_withdrawn(finished, tmp_path):
    def wider_is_faster(program, inputs):
        return dict.fromkeys(program.plan.nests, 1 / width_of(program))

    path = tmp_path / "t.json"
    path.write_text(finished[1].read_text())
    assert tuned(path, 0, wider_is_faster).tuned_kernels == 0
    assert compiled(path).source == rc.compile(GRAPH, threads=1).source


def test_a_stale_file_warns_and_changes_nothing(finished, edited):
    default = width_of(rc.compile(GRAPH, threads=1))
    with pytest.warns(rc.TuningWarning, match="default rules have changed for 1 of its kernels"):
        assert width_of(compiled(edited(defaults="0"))) == default
    with pytest.warns(rc.TuningWarning, match="tuned for .* with 1 thread, not for .* 3 threads"):
        assert width_of(compiled(finished[1], threads=3)) == default
    with pytest.warns(rc.TuningWarning, match="it is for another model, shape or option"):
        compiled(finished[1], rc.trace(lambda x: x * 2 + 1, X[:3]))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"choices": {"out.width": -1}}, "out.width cannot be -1"),
        ({"choices": {"out.width": "wide"}}, "out.width must be like"),
        ({"choices": {"out.width": None}}, "out.width needs a value"),
        ({"choices": {"elsewhere.width": 4}}, "not a choice of the stages out"),
        ({"trials": [{}]}, '"ratio" is missing'),
        ({"about": 3}, '"about" cannot be 3'),
    ],
)
def test_a_damaged_entry_is_named_and_the_file_is_left_alone(edited, fields, message):
    path = edited(**fields)
    before = path.read_text()
    for use in (compiled, tuned):
        with pytest.raises(rc.FormatError, match=f"edited.json: .* damaged: in kernel .*{message}"):
            use(path)
    assert path.read_text() == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": "refcomp-tuning", "vers', "it is not whole JSON"),
        ("[1, 2]", "this is not a tuning file"),
        ('{"format": "refcomp-tuning", "version": 99}', "has version 99"),
    ],
)
def test_another_file_is_refused(tmp_path, text, message):
    (tmp_path / "t.json").write_text(text)
    with pytest.raises(rc.FormatError, match=message):
        tuned(tmp_path / "t.json")
    assert (tmp_path / "t.json").read_text() == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved(finished, tmp_path, encoding):
    (tmp_path / "t.json").write_text(finished[1].read_text(), encoding, newline="\r\n")
    assert width_of(compiled(tmp_path / "t.json")) == 4


def test_the_real_timer_gives_every_kernel_a_time():
    program = rc.compile(GRAPH, fuse=False)
    seconds = contest.kernel_seconds(program, [X])
    assert seconds.keys() == program.plan.nests.keys() and min(seconds.values()) > 0
