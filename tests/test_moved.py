import importlib

import pytest

import refcomp as rc
from refcomp.moved import MODULES


@pytest.mark.parametrize("old", MODULES)
def test_an_old_path_is_the_new_module(old):
    module = importlib.import_module(old)
    assert module is importlib.import_module(MODULES[old])
    assert module.__spec__.name == MODULES[old]


def test_memory_planning_is_still_found_among_the_streams():
    assert rc.streams.plan_memory is rc.plan.plan_memory
    assert rc.runtime.engine.Engine is rc.Engine
