"""An include across a boundary that the architecture forbids fails to build."""

import pytest

from harness import IS_SANITIZED, ROOT
from packaging_builds import copy_checkout, sh

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="this makes a build of its own")

# For each folder: its target, an include that it may have, and those that it may not.
LAYERS = {
    "viewer": ("viewer", '"tracefile/reader.h"', [
        '"channel/ring.h"', '"ring.h"', '"environment.h"', '"../preload/compiler.h"',
        '"../collector/shared/channel/ring.h"', '"tracefile/../channel/ring.h"',
        "<../preload/compiler.h>", f'"{ROOT}/preload/compiler.h"',
    ]),
    "preload": ("trace", '"channel/ring.h"', [
        '"tracefile/schema.h"', "<glib.h>", "<glib-2.0/glib.h>", '"cli/command.h"',
        '"../collector/shared/tracefile/schema.h"', '"channel/../tracefile/schema.h"',
    ]),
    "collector": ("collector", '"tracefile/writer.h"', [
        '"compiler.h"', '"../preload/compiler.h"', '"../viewer/base/units.h"',
    ]),
    "collector/shared/options": ("options", '"quantity.h"', [
        '"channel/ring.h"', "<glib.h>", '"../channel/ring.h"', '"../../../preload/compiler.h"',
    ]),
    "collector/shared/channel": ("channel", '"options/options.h"', [
        '"tracefile/schema.h"', '"collector.h"', "<glib.h>", '"../../tick_clock.h"',
        '"../tracefile/schema.h"', '"../../../preload/compiler.h"',
    ]),
    "collector/shared/tracefile": ("tracefile", "<glib.h>", [
        '"channel/ring.h"', '"run/run.h"', '"../../tick_clock.h"', '"../../../viewer/base/units.h"',
    ]),
}  # fmt: skip


def test_includes_across_boundaries_fail_to_build(tmp_path):
    source = copy_checkout(tmp_path / "source")
    for folder in LAYERS:
        (source / folder / "probe.c").touch()
    sh("cmake", "-G", "Ninja", "-B", "build", "-DCUTRACE_TESTS=OFF", cwd=source)

    def build(folder, include, status):
        (source / folder / "probe.c").write_text(f"#include {include}\n")
        probe = f"{folder}/CMakeFiles/{LAYERS[folder][0]}.dir/probe.c.o"
        return sh("ninja", "-C", source / "build", probe, status=status).stdout

    for folder, (_, allowed, forbidden) in LAYERS.items():
        for include in forbidden:
            output = build(folder, include, status=1)
            assert "leads out of its layer" in output or "No such file" in output, include
        build(folder, allowed, status=0)

    (source / "viewer/base/probe.h").write_text('#include "run/run.h"\n')
    assert "points upward" in sh("ninja", "-C", source / "build", "viewer", status=1).stdout


def check_viewer(viewer, file, include, status, script=ROOT / "cmake/Boundaries.cmake"):
    for name in file, include.strip('"<>').removeprefix("../"):
        (viewer / name).parent.mkdir(parents=True, exist_ok=True)
        (viewer / name).write_text(f"#include {include}\n" if name == file else "")
    return sh("cmake", f"-DLAYER={viewer}", "-P", script, status=status).stderr


@pytest.mark.parametrize(
    ("file", "include", "refusal"),
    [
        ("run/a.c", '"base/b.h"', None),
        ("commands/diff/a.c", '"commands/flame/b.h"', None),
        ("commands/advise/rules/a.c", '"commands/advise/b.h"', None),
        ("run/a.c", '"analysis/steps/b.h"', "points upward"),
        ("run/a.c", '"../output/b.h"', "points upward"),
        ("cli/a.h", "<reports/memory/b.h>", "points upward"),
        ("commands/flame/a.c", '"commands/diff/b.h"', "points sideways"),
        ("reports/a.c", '"reports/gaps/b.h"', "points sideways"),
        ("misc/a.c", '"base/b.h"', "is in no layer"),
    ],
)
def test_the_viewers_includes_point_down_or_along_the_list(tmp_path, file, include, refusal):
    output = check_viewer(tmp_path / "viewer", file, include, status=1 if refusal else 0)
    assert refusal in output if refusal else not output


def test_the_list_of_features_cannot_hold_a_cycle(tmp_path):
    script, table = tmp_path / "Boundaries.cmake", (ROOT / "cmake/Boundaries.cmake").read_text()
    script.write_text(table.replace('"\n)', '"\n"commands/flame commands/diff"\n)', 1))
    assert "cycle" in check_viewer(tmp_path / "viewer", "run/a.c", '"base/b.h"', 1, script)
