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
