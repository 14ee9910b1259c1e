"""cutrace html, in Chromium. The `page` fixture fails on any console error, dialog or request."""

import re
import shlex

import pytest

import recording
import tracefile as tf
from harness import PROGRAMS, cutrace, cutrace_json
from html_report import (
    colour_at,
    column,
    data_of,
    open_report,
    picked_facts,
    point_at,
    write_report,
)
from samples import sample
from tracefile import Trace

expect = pytest.importorskip("playwright.sync_api").expect

MS = 1_000_000
GEMM = "_Z4gemmIfEvPT_i"
SHAPE = {"grid_x": 64, "grid_y": 2, "grid_z": 1, "block_x": 128, "block_y": 1, "block_z": 1}
STACK = [("main", "/src/train.py", 30), ("forward", "/src/model.py", 12)]


def training(**process):
    """Four steps of 25 ms. In each, gemm runs from 5 to 15 ms, and relu twice after it."""
    trace = Trace(**process)
    trace.add("device", device=0, name="NVIDIA A100", uuid=f"GPU-{process.get('rank')}")
    for step in range(4):
        at = step * 25 * MS
        with trace.range(f"step {step}", at, 25 * MS):
            trace.launch(GEMM, at + MS, at + 5 * MS, 10 * MS, MS, stack=STACK, shape=SHAPE)
            trace.launch("relu", at + 3 * MS, at + 16 * MS, MS, MS // 2, stack=STACK[:1])
            trace.launch("relu", at + 4 * MS, at + 18 * MS, MS, MS // 2, stack=STACK[:1])
    for at, size in [(0, 3000 * MS), (40 * MS, 1000 * MS), (60 * MS, -1000 * MS)]:
        trace.add("memory", start=at, kind=3, address=abs(size), bytes=size, site=trace.site(STACK))
    return trace


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    directory = tmp_path_factory.mktemp("html")
    return write_report(directory, training().write(directory))


@pytest.fixture
def opened(page, report):
    open_report(page, report)
    return page


def span(page):
    return page.locator("#timeline-span")


def test_it_loads_with_totals_gpu_use_and_memory(opened):
    expect(opened.locator("#tiles")).to_contain_text("Kernels1248.0 ms")
    expect(opened.locator("#usage")).to_contain_text("GPU 0 · 53.9% busyNVIDIA A100")
    expect(opened.locator("#memory")).to_contain_text("Peak 4.00 GB")
    expect(opened.locator("#warnings")).to_be_hidden()
    expect(opened.locator("#reduction")).to_be_hidden()
    expect(opened.locator("#ranks")).to_be_hidden()
    assert colour_at(opened, point_at(opened, "Stream 7", 0.14))[3] == 255
    assert colour_at(opened, point_at(opened, "Stream 7", 0.23))[3] == 0


def test_the_findings_are_those_of_advise(page, tmp_path):
    trace = Trace()
    for i in range(100):
        trace.launch("nchwToNhwcKernel", i, MS + i * MS, MS, duration=1, stack=STACK)
    run = trace.write(tmp_path)
    (finding,) = cutrace_json("advise", run)["findings"]
    open_report(page, write_report(tmp_path, run))
    expect(page.locator("#verdict strong")).to_have_text("GPU-bound")
    summary = page.locator("#findings summary")
    expect(summary).to_contain_text(finding["title"] + "model.py:12 in forward")
    summary.press("Enter")
    expect(page.get_by_text(finding["remedy"])).to_be_visible()


def test_the_policy_allows_no_source_but_the_page_itself(opened):
    policy = opened.locator("meta[http-equiv=Content-Security-Policy]").get_attribute("content")
    directives = {words[0]: words[1:] for words in map(str.split, policy.split(";"))}
    assert directives["default-src"] == directives["form-action"] == ["'none'"]
    for source in (source for sources in directives.values() for source in sources):
        assert re.fullmatch(r"'none'|data:|'sha256-[\w+/=]+'", source)


def test_wheel_drag_ruler_and_buttons_move_the_view(opened):
    expect(span(opened)).to_have_text("100 ms from 0 ms")
    x, y = point_at(opened, "Stream 7", 0.5)
    opened.mouse.move(x, y)
    opened.keyboard.down("Control")
    opened.mouse.wheel(0, -100)
    opened.keyboard.up("Control")
    expect(span(opened)).to_have_text(re.compile(r"64\.1 ms from 1[78]\.\d ms"))

    opened.mouse.down()
    opened.mouse.move(x + 500, y, steps=3)
    opened.mouse.up()
    expect(span(opened)).to_have_text("64.1 ms from 0.0 ms")

    opened.get_by_role("button", name="All", exact=True).click()
    ruler = opened.locator("#ruler").bounding_box()
    opened.mouse.move(ruler["x"] + 0.5 * ruler["width"], ruler["y"] + 5)
    opened.mouse.down()
    opened.mouse.move(ruler["x"] + 0.75 * ruler["width"], ruler["y"] + 5, steps=3)
    opened.mouse.up()
    expect(span(opened)).to_have_text(re.compile(r"2[45]\.\d ms from (49|50)\.\d ms"))


def test_a_picked_kernel_shows_its_launch_shape_and_stack(opened):
    opened.mouse.click(*point_at(opened, "Stream 7", 0.35))
    expect(opened.locator("#picked .name")).to_contain_text("void gemm<float>(float*, int)")
    assert picked_facts(opened) == {
        "Duration": "10.0 ms",
        "Start": "30.000000 ms",
        "On": "GPU 0, Stream 7",
        "Launched by": "cudaLaunchKernel",
        "Launch": "1.00 ms, on thread 1",
        "Queued for": "3.00 ms",
        "From": "model.py:12 in forward",
        "Grid": "64 × 2 × 1",
        "Block": "128 × 1 × 1",
    }
    frames = ["forwardmodel.py:12", "maintrain.py:30", "step {n}range"]
    expect(opened.locator("#picked li")).to_have_text(frames)

    opened.locator("#picked").get_by_role("button", name="cudaLaunchKernel").click()
    assert picked_facts(opened)["Start"] == "26.000000 ms"


def test_the_keyboard_alone_picks_zooms_and_follows_a_launch(opened):
    opened.locator("#zoom-all").focus()
    for key in ["Tab", "ArrowRight", "ArrowRight"]:
        opened.keyboard.press(key)
    expect(opened.locator("#picked .name")).to_have_text("relu")
    opened.keyboard.press("f")
    expect(span(opened)).to_contain_text("1.43 ms")
    opened.keyboard.press("s")
    expect(span(opened)).to_contain_text("2.14 ms")
    opened.keyboard.press("l")
    assert picked_facts(opened)["Start"] == "3.000000 ms"
    opened.keyboard.press("l")
    assert picked_facts(opened)["Start"] == "16.000000 ms"
    opened.keyboard.press("ArrowDown")
    expect(opened.locator("#picked .name")).to_have_text("step 0")


def test_search_counts_matches_dims_the_rest_and_visits_each(opened):
    opened.locator("#timeline-search").fill("RELU")
    expect(opened.locator("#timeline-matches")).to_have_text("8 matches, 8.00 ms")
    assert colour_at(opened, point_at(opened, "Stream 7", 0.14))[3] < 64
    for key, start in [("Enter", 16), ("Enter", 18), ("Shift+Enter", 16), ("Shift+Enter", 93)]:
        opened.keyboard.press(key)
        assert picked_facts(opened)["Start"] == f"{start}.000000 ms"


def test_a_group_of_tracks_folds_away(opened):
    opened.locator("#track-labels").get_by_role("button", name="GPU 0").press("Enter")
    expect(opened.get_by_title("Stream 7")).to_have_count(0)
    opened.keyboard.press("Enter")
    expect(opened.get_by_title("Stream 7")).to_have_count(1)


def test_tables_sort_filter_and_lead_to_the_timeline(opened):
    assert column(opened, "Kernel") == ["gemm<float>", "relu"]
    for order in (["8", "4"], ["4", "8"]):
        opened.locator("#table-panel").get_by_role("button", name="Count").click()
        assert column(opened, "Count") == order
    opened.locator("#table-search").fill("float*")
    assert column(opened, "Time") == ["40.0 ms"]

    opened.locator("#table-panel").get_by_role("button", name="gemm<float>").click()
    assert picked_facts(opened)["Duration"] == "10.0 ms"

    opened.locator("#table-search").fill("")
    opened.get_by_role("tab", name="Steps").click()
    assert column(opened, "Step") == ["0", "1", "2", "3"]
    opened.locator("#table-panel").get_by_role("button", name="50.000 ms").click()
    expect(span(opened)).to_have_text("25.0 ms from 50.0 ms")
    opened.get_by_role("tab", name="Steps").press("ArrowLeft")
    assert column(opened, "Range") == ["step {n}"]


def test_the_flame_graph_zooms_by_pointer_and_keyboard(opened):
    flame = opened.frame_locator("#flame iframe")
    relu = flame.locator("#frames g.kernel", has_text="relu")
    flame.locator("#frames g.kernel", has_text="gemm").click()
    expect(relu).to_have_count(0)
    opened.keyboard.press("Escape")
    expect(relu).to_have_count(1)

    flame.locator("#frames").focus()
    for key in ["ArrowDown"] * 4 + ["Enter"]:
        opened.keyboard.press(key)
    expect(relu).to_have_count(0)

    opened.get_by_role("button", name="CPU time").click()
    expect(flame.locator("#heading")).to_contain_text("8.00 ms")


def test_the_theme_follows_the_system_until_the_button_is_pressed(opened):
    def looks():
        ground = "element => getComputedStyle(element).backgroundColor"
        flame = opened.frame_locator("#flame iframe").locator("svg")
        kernel = colour_at(opened, point_at(opened, "Stream 7", 0.14))
        return opened.locator("body").evaluate(ground), flame.evaluate(ground), kernel

    light = looks()
    opened.emulate_media(color_scheme="dark")
    expect(opened.locator("#theme")).to_have_attribute("aria-pressed", "true")
    assert all(dark != before for dark, before in zip(looks(), light, strict=True))
    opened.locator("#theme").click()
    assert looks() == light


def test_a_reduced_page_says_so_and_its_command_gives_full_detail(page, tmp_path):
    trace = Trace()
    for i in range(4000):
        trace.launch("tiny", i * 5000, i * 5000 + 100, 4000)
    open_report(page, write_report(tmp_path, trace.write(tmp_path / "a b"), "--max-slices", 1000))
    expect(page.locator("#reduction")).to_contain_text("8,000 events")
    page.mouse.click(*point_at(page, "Stream 7", 0.1))
    expect(page.locator("#picked")).to_contain_text(re.compile(r"\d+ GPU operations, merged"))

    page.keyboard.press("f")
    cutrace(*shlex.split(page.locator("#reduction code").inner_text())[1:], cwd=tmp_path)
    timeline = data_of(tmp_path / "slice.html")["timeline"]
    assert 10 < timeline["slice_count"] == timeline["event_count"] < 100

    page.locator("#reduction button").click()
    page.mouse.click(*point_at(page, "Stream 7", 0.5))
    assert picked_facts(page)["Duration"] == "4.00 µs"


def test_a_period_is_not_stretched_by_the_ranges_around_it(page, tmp_path):
    run = training().write(tmp_path)
    open_report(page, write_report(tmp_path, run, "--from", "30ms", "--to", "32ms"))
    expect(span(page)).to_have_text("2.00 ms from 30.00 ms")


def test_an_incomplete_run_says_so(page, tmp_path):
    trace = training()
    trace.note(tf.DROPPED_EVENTS, count=1234)
    open_report(page, write_report(tmp_path, trace.write(tmp_path, ending=None)))
    expect(page.locator("#warnings")).to_contain_text("incomplete")
    expect(page.locator("#warnings")).to_contain_text("1,234")


def test_runs_with_no_gpu_times_or_no_events_still_open(page, tmp_path):
    trace = Trace()
    trace.call("cudaLaunchKernel", 5, 0, kernel="gemm", result=35)
    open_report(page, write_report(tmp_path, trace.write(tmp_path / "calls")))
    expect(page.locator("#warnings")).to_contain_text("no GPU times")
    page.locator("#tracks").press("ArrowRight")
    assert picked_facts(page)["Result"] == "cudaErrorInsufficientDriver (35)"

    open_report(page, write_report(tmp_path, Trace().write(tmp_path / "empty")))
    expect(page.locator("#tiles")).to_contain_text("CUDA calls0")
    expect(page.locator("#timeline")).to_be_hidden()


def test_ranks_stand_side_by_side(page, tmp_path):
    for rank in range(2):
        training(rank=rank, pid=10 + rank, world_size=2).write(tmp_path / "run")
    open_report(page, write_report(tmp_path, tmp_path / "run"))
    expect(page.locator(".rank-bars strong")).to_have_text(["rank 0", "rank 1"])
    expect(page.locator(".rank-bars").get_by_title("Compute: 48.0 ms")).to_have_count(2)
    expect(page.locator("#usage .strip")).to_have_count(2)


HOSTILE = {
    "markup": "</script><script>alert(1)</script><img src=x onerror=alert(2)>]]><!--\"'&amp;",
    "controls": "@data@ @script@ ${alert(3)} %s%n two\nlines\x1b[2J\u2028\uffff",
    "property": "__proto__",
    "long": "漢" * 30_000,
}


@pytest.mark.parametrize("name", HOSTILE.values(), ids=HOSTILE)
def test_hostile_names_stay_text(page, tmp_path, name):
    for rank in range(2):
        trace = Trace(pid=rank + 1, command=name, host=name)
        trace.add("device", device=0, name=name, uuid=f"GPU-{rank}")
        trace.add("thread", thread=1, name=name)
        trace.note(tf.LOSS, name)
        trace.add("memory", start=0, kind=3, address=1, bytes=9, site=trace.site([(name, name, 1)]))
        with trace.range(name, 0, 100 * MS, domain=name):
            trace.launch(name, 0, 0, MS, stack=[(name, name, 1), name], call=name)
            trace.launch(name, 90 * MS, 90 * MS, MS, stack=[(name, name, 1), name], call=name)
            trace.launch(b"bad \xff\xfe bytes", 95 * MS, 95 * MS, 10)
        trace.write(tmp_path / "run")
    open_report(page, write_report(tmp_path, tmp_path / "run"))
    page.mouse.click(*point_at(page, "Stream 7", 0.005))
    assert name[:4000] in page.locator("#picked .name").text_content()
    for tab in page.get_by_role("tab").all():
        tab.dispatch_event("click")
    page.frame_locator("#flame iframe").locator("#frames g.kernel").first.hover()
    assert page.locator("img").count() == 0 and page.locator("script").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_real_trace_shows_its_kernels_under_their_operators(page, tmp_path):
    open_report(page, write_report(tmp_path, sample("resnet-ddp-a100-nccl")))
    page.locator("#timeline-search").fill("nchwToNhwc")
    expect(page.locator("#timeline-matches")).to_contain_text("474 matches")
    page.keyboard.press("Enter")
    expect(page.locator("#picked li").first).to_contain_text("aten::cudnn_convolution")


def test_a_recorded_kernel_leads_to_its_source_line(page, tmp_path):
    recording.record(tmp_path / "run", PROGRAMS / "train", 3, simulated=True)
    open_report(page, write_report(tmp_path, tmp_path / "run"))
    page.locator("#table-panel").get_by_role("button", name="adam_update").click()
    assert re.match(r"train\.cu:\d+ in ", picked_facts(page)["From"])
