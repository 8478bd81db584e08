from xml.etree import ElementTree

import pytest

import refcomp as rc
from refcomp.report.memory_picture import MOST_CELLS, memory_picture


def texts(name, shape, order=None):
    b = rc.Builder()
    svg = ElementTree.fromstring(memory_picture(b.build(b.input(name, shape, order=order))))
    return [element.text for element in svg if element.tag.endswith("text")]


def test_cells_are_in_memory_order():
    assert texts("x", (2, 2, 2), (1, 2, 0))[1:5] == ["0,0,0", "1,0,0", "0,0,1", "1,0,1"]


def test_names_stay_text():
    assert texts('<b a="&">', ())[0] == '<b a="&">: float32[] in order ()'


def test_large_values_are_cut_short_and_say_so():
    caption, *cells = texts("x", (10**4, 10**4))
    assert len(cells) == MOST_CELLS and f"first {MOST_CELLS}" in caption


def test_an_unknown_name():
    with pytest.raises(rc.InputError, match="no value named 'y'"):
        memory_picture(rc.Builder().build(), ["y"])
