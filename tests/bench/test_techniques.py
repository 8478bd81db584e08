"""A technique's gain means something only if its switch really switches it off."""

import numpy as np
import pytest

import refcomp as rc
from refcomp.bench.techniques import techniques

TARGET = rc.loops.Target(lanes=8, registers=16, threads=4)
BY_CHOICES = {name: off for name, off in techniques(TARGET).items() if off.choices}


def dense_layer():
    """MiniLM is a download. This is one of its layers: a few rows, times constant weights."""
    weights = np.ones((384, 1536), "float32")
    return rc.trace(lambda x: x @ weights, np.ones((32, 384), "float32"))


def schedules(graph, **options):
    class Scheduled(Exception):
        pass

    def stop(stage, result):
        if stage == "schedule":
            raise Scheduled([nest.steps for nest in result.values()])

    with pytest.raises(Scheduled) as stopped:
        rc.compile(graph, hook=stop, **{"target": TARGET, **options})
    return stopped.value.args[0]


@pytest.mark.parametrize("name", BY_CHOICES)
def test_the_choices_change_the_schedule(name):
    off = BY_CHOICES[name]
    graph = dense_layer() if str(off.workload).startswith("minilm") else off.graph()
    assert schedules(graph, **off.compile_options()) != schedules(graph, **off.options)
