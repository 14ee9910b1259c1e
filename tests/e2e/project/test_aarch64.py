"""cutrace on an emulated Arm machine: see docs/internals/aarch64.md."""

import gzip
import re
import shutil

import pytest

import environments
import planted
import simulator
from harness import BUILD, CUTRACE, PROGRAMS, ROOT, cutrace
from packaging_builds import sh
from recording import folded, record, summary
from samples import sample

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(3600)]

ARM_BUILD = ROOT / "build-aarch64"
LIKE_GRACE = ["--pages", "64K"]
LIKE_GRAVITON_2 = ["--pages", "4K", "--cpu", "neoverse-n1"]


def on_arm(script, cwd, machine=LIKE_GRACE):
    """Run a shell script in the guest, and return what it printed."""
    image = environments.CACHE / f"aarch64/kernel-{machine[1]}/Image"
    if not (image.exists() and (ARM_BUILD / "libtrace.so").exists()):
        pytest.skip("no Arm build or kernel: scripts/test --all makes them")
    command = [ROOT / "scripts/aarch64", "--no-build", *machine, "bash", "-ec", script]
    return sh(*command, cwd=cwd).stdout


@pytest.mark.parametrize(
    ("machine", "page_size", "signs"), [(LIKE_GRACE, 65536, True), (LIKE_GRAVITON_2, 4096, False)]
)
def test_the_machines_are_what_they_claim(tmp_path, machine, page_size, signs):
    source = "/sys/devices/system/clocksource/clocksource0/current_clocksource"
    words = on_arm(f"getconf PAGESIZE; cat /proc/cpuinfo {source}", tmp_path, machine).split()
    assert words[0] == str(page_size) and ("paca" in words) == signs and "arch_sys_counter" in words
    for binary in "libtrace.so", "tests/programs/stacks":
        assert "negate_ra_state" in sh("readelf", "-wf", ARM_BUILD / binary).stdout


def test_the_unit_tests_pass(tmp_path):
    sources = (ROOT / "tests/unit").glob("*/*.c")
    programs = [f"{ARM_BUILD}/tests/unit/{path.parent.name}_{path.stem}" for path in sources]
    assert on_arm("\n".join(programs), tmp_path).count("[  PASSED  ]") == len(programs)


# Emulation is slow, so these are the tests that the processor, the kernel or libc could bear on.
# Each file has pytest's -k expression.
RECORDER_TESTS = {
    "preload/test_native_stacks": "",
    "preload/test_program_unharmed": "not thousand and not sanitizer",
    "preload/test_record_real_runtime": "",
    "preload/test_record_simulated": "totals_equal or details or every_form",
    "preload/test_unknown_pytorch": "",
    "preload/test_python": "committed or generators or interleave or fixed_address or free_thr",
    "preload/test_python_waiters": "3.12 and (land_under or nothing_is_borrowed)",
    "preload/test_sampler": "read_whole or names_its_holder or at_its_line or hang_and_top",
    "collector/test_trace_survives": "outlives or died_inside",
    "reports/test_report_matmuls": "recorded_once",
    "reports/test_communicators": "bus_bandwidth",
}


@pytest.mark.parametrize(
    ("machine", "name"),
    [
        *((LIKE_GRACE, name) for name in RECORDER_TESTS),
        (LIKE_GRAVITON_2, "preload/test_native_stacks"),
        (LIKE_GRAVITON_2, "collector/test_trace_survives"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[1],
)
def test_the_recorders_tests_pass(machine, name):
    command = f"pytest-3 -q -m 'not heavy' -k '{RECORDER_TESTS[name]}' tests/e2e/{name}.py"
    assert re.search(r"\b\d+ passed", on_arm(command, ROOT, machine))


COMMANDS = [
    "summary",
    "summary --format json",
    "advise --format json",
    "flame --format folded",
    "flame --format svg",
    "html",
    *(f"export --format {name}" for name in ("perfetto", "chrome", "pprof")),
    *(f"report {name} --format json" for name in ("critical-path", "steps", "memory", "ops")),
    *(f"report {name} --format csv" for name in ("cuda_gpu_kern_sum", "cuda_gpu_mem_size_sum")),
]


def read_in_every_way(runs, folder):
    lines = [f"mkdir {folder}", "export COLUMNS=100"]
    for run in runs:
        for number, command in enumerate(COMMANDS):
            output = f"{folder}/{run}.{number}"
            lines.append(f"cutrace {command} {run} -o - >{output} 2>{output}.err || true")
    return "\n".join(lines)


def content_of(path):
    """The two builds of zlib compress differently."""
    data = path.read_bytes()
    return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data


def test_a_trace_from_either_architecture_reads_the_same_on_both(tmp_path):
    real = ["alexnet-a100-sync.json.gz", "nsys-matmul-h200-nvtx.sqlite"]
    for name in real:
        shutil.copy(sample(name), tmp_path)
    record(tmp_path / "x86-train", PROGRAMS / "train", 20, simulated=True)
    planted.record_cause(tmp_path / "x86-python", "blocking-io")
    python = " ".join(map(str, planted.command("blocking-io", 10, "python3")))
    recording = f"""
        export LD_LIBRARY_PATH={simulator.SIMULATOR} CUDA_SIM_LEDGER=ledger
        cutrace record -o arm-train -- {PROGRAMS}/train 20
        CUDA_SIM_LEDGER= cutrace record -o arm-python -- {python}
    """.replace(f"{BUILD}/", f"{ARM_BUILD}/")
    runs = ["x86-train", "x86-python", "arm-train", "arm-python", *real]

    on_arm(recording + read_in_every_way(runs, "by-arm"), tmp_path)
    here = f"PATH={CUTRACE.parent}:$PATH LANG=C.UTF-8\n{read_in_every_way(runs, 'by-x86')}"
    sh("bash", "-ec", here, cwd=tmp_path)

    for path in (tmp_path / "by-x86").iterdir():
        assert content_of(path) == content_of(tmp_path / "by-arm" / path.name), path.name
    assert all((tmp_path / f"by-arm/{run}.1").stat().st_size > 1000 for run in runs)
    launched = sum(row["count"] for row in simulator.ledger(tmp_path / "ledger")["kernels"])
    assert summary(tmp_path / "arm-train")["totals"]["kernel_count"] == launched
    stacks = [folded(tmp_path / run, "--weight", "count") for run in ("arm-train", "x86-train")]
    assert stacks[0] == stacks[1]
    assert "planted_causes.py" in cutrace("advise", tmp_path / "arm-python").stdout
