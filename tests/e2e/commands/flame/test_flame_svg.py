"""The flame graph's SVG, in a browser."""

import pytest

from harness import cutrace
from test_flame import HOSTILE, hostile  # noqa: F401 (a fixture)
from tracefile import Trace

KERNEL = "void deep::kernel<float, 128>(float*)"


def show(page, run, tmp_path):
    cutrace("flame", run, "-o", tmp_path / "flame.svg")
    page.goto((tmp_path / "flame.svg").as_uri())


@pytest.fixture
def graph(page, tmp_path):
    trace = Trace()
    trace.launch("gemm", 0, 0, 750_000, stack=[("walk", "/src/a.py", 1), ("walk", "/src/a.py", 2)])
    trace.launch(KERNEL, 1, 1, 249_900, stack=[("other", "/src/b.py", 7)])
    trace.launch("tiny", 2, 2, 100, stack=[("other", "/src/b.py", 7)], call="cuLaunchKernel")
    show(page, trace.write(tmp_path), tmp_path)
    return page


def frame(page, text):
    return page.locator("#frames g", has_text=text).first


def share_of_width(page, text):
    return frame(page, text).bounding_box()["width"] / frame(page, "all").bounding_box()["width"]


def test_click_zooms_and_escape_returns(graph):
    assert share_of_width(graph, "other") == pytest.approx(0.25, abs=0.01)
    frame(graph, "other").click()
    assert share_of_width(graph, "other") == pytest.approx(1, abs=0.01)
    assert frame(graph, "gemm").count() == 0
    graph.keyboard.press("Escape")
    assert share_of_width(graph, "gemm") == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    ("query", "share", "frames"),
    [
        ("WALK", "75.0% (750 µs)", 2),
        ("gemm|deep::", "100.0% (1,000 µs)", 2),
        ("128>(float*", "25.0% (250 µs)", 1),
        ("tiny", "0.01% (100 ns)", 0),
    ],
)
def test_search_counts_each_stack_once_even_if_too_thin_to_draw(graph, query, share, frames):
    graph.keyboard.press("/")
    graph.keyboard.type(query)
    assert graph.locator("#matched").text_content() == f"Matched: {share}"
    assert graph.locator("#frames .match").count() == frames


def test_tooltips_have_whole_names_and_paths(graph):
    frame(graph, "deep::kernel").hover()
    assert KERNEL in graph.locator("#tooltip").text_content()
    frame(graph, "other").hover()
    assert "/src/b.py:7" in graph.locator("#tooltip").text_content()


def test_hostile_names_stay_text_in_the_browser(page, hostile, tmp_path):  # noqa: F811
    show(page, hostile, tmp_path)
    tooltips = ""
    for kernel in page.locator("#frames .kernel").all():
        kernel.hover()
        tooltips += page.locator("#tooltip").text_content()
    assert all(name in tooltips for name in HOSTILE if isinstance(name, str) and name.isprintable())
    assert page.locator("script").count() == 1
