"""Making HTML reports, reading their data, and driving them in a browser."""

import base64
import json
import re
import zlib
from collections import namedtuple

from harness import cutrace

Slice = namedtuple("Slice", "kind number depth start end count total_ns name")


def write_report(directory, *arguments):
    path = directory / "report.html"
    cutrace("html", *arguments, "-o", path)
    return path


def data_of(path):
    packed = re.search(r'<script id="data" type="text/plain">([^<]*)', path.read_text())[1]
    return json.loads(zlib.decompress(base64.b64decode(packed)))


def slices_of(data):
    """Every slice of the timeline, row by row."""
    names, found = data["timeline"]["events"]["name"], []
    for track in data["timeline"]["tracks"]:
        for depth, row in enumerate(track["rows"]):
            end, length = 0, len(row["gap"])
            counts, idles = row.get("count", [1] * length), row.get("idle", [0] * length)
            columns = zip(row["gap"], row["duration"], row["event"], counts, idles, strict=True)
            for gap, duration, event, count, idle in columns:
                start, end = end + gap, end + gap + duration
                place = (track["kind"], track["number"], depth, start, end)
                found.append(Slice(*place, count, duration - idle, data["texts"][names[event]]))
    return found


def open_report(page, path):
    page.goto(path.as_uri())
    page.locator("#status", has_text="Opening").wait_for(state="hidden")
    assert page.locator("#status").is_hidden(), page.locator("#status").inner_text()


def point_at(page, label, share):
    """The point in the first row of the track called `label`, at `share` of the canvas's width."""
    page.locator("#tracks").scroll_into_view_if_needed()
    canvas = page.locator("#track-canvas").bounding_box()
    track = page.locator("#track-labels").get_by_title(label).first.bounding_box()
    return canvas["x"] + share * canvas["width"], track["y"] + 10


def colour_at(page, point):
    """The timeline's pixel at a point, once what has been asked for is drawn."""
    script = """async ([x, y]) => {
        await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
        const canvas = document.getElementById("track-canvas");
        const { left, top } = canvas.getBoundingClientRect();
        return [...canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data];
    }"""
    return page.evaluate(script, list(point))


def picked_facts(page):
    """The labelled values that the page shows for the picked slice."""
    labels, values = (page.locator(f"#picked {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return dict(zip(labels, values, strict=True))


def column(page, title):
    """A column of the open table."""
    table = page.locator("#table-panel table").first
    number = table.locator("th").all_text_contents().index(title) + 1
    return table.locator(f"td:nth-child({number})").all_text_contents()
