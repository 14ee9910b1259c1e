"""Recording with NVIDIA's own libcudart, which answers error 35 where there is no driver."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import environments
from harness import IS_EMULATED, IS_SANITIZED, LIBTRACE, PROGRAMS, by_name, cutrace
from recording import record, rows, summary

pytestmark = pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this machine has a driver")

# Such a collector cannot keep up with four threads flat out, so there each fits in its ring.
PER_THREAD = 10_000 if IS_SANITIZED or IS_EMULATED else 250_000
LAUNCHES = 4 * PER_THREAD


def test_a_million_launches_on_four_threads_are_counted_exactly(tmp_path):
    command = [PROGRAMS / "launch_storm", "4", str(LAUNCHES)]
    untraced = subprocess.run(command, capture_output=True, text=True, check=True)
    assert record(tmp_path, *command).stdout == untraced.stdout

    result = summary(tmp_path)
    once_a_thread = [
        "Malloc",
        "Free",
        "StreamCreateWithFlags",
        "StreamSynchronize",
        "StreamDestroy",
    ]
    calls = {"cudaLaunchKernel": LAUNCHES} | {f"cuda{name}": 4 for name in once_a_thread}
    assert by_name(result["calls"]) == by_name(result["calls"], "failed_count") == calls
    assert by_name(result["launches"]) == {
        "fill(float*, float)": PER_THREAD,
        "scale(float*, float)": PER_THREAD,
        "void storm::shift<float>(float*, float)": PER_THREAD,
        "negate": PER_THREAD,
    }
    assert {failure["code"] for failure in result["failures"]} == {35}
    assert by_name(result["ranges"]) == {"worker": 4, "batch": LAUNCHES // 100}
    assert result["complete"] and result["totals"]["dropped_count"] == 0


def link_extension(directory, major, runtime=None):
    runtime = runtime or environments.cudart_dir(major) / f"libcudart.so.{major}"
    library = directory / f"extension-{runtime.name}.so"
    objects = [PROGRAMS / f"extension{major}.o", runtime, f"-Wl,-rpath,{runtime.parent}"]
    subprocess.run(["c++", "-shared", "-o", library, *objects], check=True)
    return library


LOAD_AND_LAUNCH = f"""
import ctypes, sys, threading
libraries = [ctypes.CDLL(path) for path in sys.argv[1:]]
for library in libraries:
    threads = [threading.Thread(target=library.launch, args=[{PER_THREAD}]) for _ in range(3)]
    [thread.start() for thread in threads]
    print(library.launch({PER_THREAD}))
    [thread.join() for thread in threads]
"""


@pytest.mark.parametrize("majors", [[12], [13], [12, 13], [13, 12]], ids=str)
def test_extensions_loaded_by_ctypes_reach_their_own_runtime(tmp_path, majors):
    libraries = [link_extension(tmp_path, major) for major in majors]
    done = record(tmp_path / "run", sys.executable, "-c", LOAD_AND_LAUNCH, *libraries)
    assert done.stdout.split() == ["35"] * len(majors)

    result = summary(tmp_path / "run")
    assert by_name(result["launches"]) == {f"kernel_of_{m}(float*)": LAUNCHES for m in majors}
    assert by_name(result["calls"], "failed_count") == {"cudaLaunchKernel": len(majors) * LAUNCHES}
    assert by_name(result["ranges"]) == {"extension": 4 * len(majors)}
    assert result["complete"]


def test_a_wheel_with_its_own_renamed_runtime_keeps_it(tmp_path):
    """A launch sent to the other copy would leave this one's sticky error at 0."""
    original = environments.cudart_dir(13) / "libcudart.so.13"
    image = original.read_bytes()
    dynamic = subprocess.run(
        ["readelf", "-d", original], capture_output=True, text=True, check=True
    )
    assert "[libcudart.so.13]" in dynamic.stdout
    renamed = tmp_path / "cudart.so.13"
    renamed.write_bytes(with_soname_shortened(image))
    libraries = [link_extension(tmp_path, 13), link_extension(tmp_path, 13, renamed)]

    done = record(tmp_path / "run", sys.executable, "-c", LOAD_AND_LAUNCH, *libraries)
    assert done.stdout.split() == ["35", "35"]
    assert by_name(summary(tmp_path / "run")["launches"]) == {"kernel_of_13(float*)": 2 * LAUNCHES}


def with_soname_shortened(image):
    """The ELF image with three letters cut from the front of its SONAME, but not of its version."""
    word = lambda at, size=8: int.from_bytes(image[at : at + size], "little")  # noqa: E731
    headers = (word(32) + i * word(54, 2) for i in range(word(56, 2)))
    at = next(word(header + 8) for header in headers if word(header, 4) == 2)
    while word(at) != 14:
        at += 16
    return image[: at + 8] + (word(at + 8) + 3).to_bytes(8, "little") + image[at + 16 :]


def test_a_launch_has_its_shape_stream_and_result(tmp_path):
    record(tmp_path, PROGRAMS / "launch_storm", 1, 4)
    launches = [call for call in rows(tmp_path, "call") if call["kernel"]]
    shapes = [(c["kernel"], c["shape"]["grid_x"], c["shape"]["block_x"]) for c in launches]
    assert shapes == [
        ("_Z4fillPff", 4, 256),
        ("_Z5scalePff", 8, 128),
        ("_ZN5storm5shiftIfEEvPT_S1_", 2, 512),
        ("negate", 1, 1024),
    ]
    assert {(call["result"], call["stream"]) for call in launches} == {(35, 0)}


def test_a_trace_without_gpu_times_says_why_and_what_to_do(tmp_path):
    record(tmp_path, PROGRAMS / "launch_storm", 1, 4)
    assert re.search("no usable NVIDIA driver.*nvidia-smi", cutrace("summary", tmp_path).stderr)


def test_a_program_that_never_uses_cuda_leaves_nothing(tmp_path):
    for command in ["/bin/true"], ["bash", "-c", "ls | cat"], [PROGRAMS / "launch_storm-static"]:
        untraced = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
        environment = os.environ | {"LD_PRELOAD": str(LIBTRACE)}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, check=False
        )
        assert (done.returncode, done.stdout, done.stderr) == (
            untraced.returncode,
            untraced.stdout,
            untraced.stderr,
        )
    assert not list(tmp_path.iterdir())


def test_the_library_needs_only_libc_and_exports_only_its_hooks():
    def output(*command):
        return subprocess.run(
            [*command, LIBTRACE], capture_output=True, text=True, check=True
        ).stdout

    assert re.findall(r"NEEDED.*\[(.*)\]", output("readelf", "-d")) == ["libc.so.6"]
    symbols = re.findall(r" [^A] (\S+)", output("nm", "-D", "--defined-only"))
    wrappers = {s for s in symbols if re.fullmatch(r"(__)?cuda\w+@libcudart\.so\.1[23]", s)}
    assert {"__cudaLaunchKernel_ptsz@libcudart.so.13", "cudaMemcpy_ptds@libcudart.so.12"} < wrappers
    of_pytorch = {s for s in symbols if re.match(r"_ZN(2at|3c10|5torch)\d", s)}
    assert len(of_pytorch) == 6
    of_cublas = {s for s in symbols if re.fullmatch(r"cublas\w+@libcublas(Lt)?\.so\.1[23]", s)}
    assert {"cublasLtMatmul@libcublasLt.so.12", "cublasGemmEx_64@libcublas.so.13"} < of_cublas
    assert set(symbols) - wrappers - of_pytorch - of_cublas == {
        "InitializeInjection",
        "InitializeInjectionNvtx2",
        "InitializeInjectionNvtxExtension",
        "cuptiSubscribe_v2@libcupti.so.13",
        *(
            f"cupti{name}@libcupti.so.{major}"
            for name in ("Subscribe", "ActivityRegisterCallbacks", "Finalize")
            for major in (12, 13)
        ),
        "dlclose",
        *("_exit", "_Exit", "wait", "wait3", "wait4", "waitid", "waitpid"),
        "__asan_default_options",
    }


def test_the_bare_preload_says_where_the_trace_is_and_commands_find_it(tmp_path):
    shutil.copy(LIBTRACE, tmp_path)
    shutil.copy(LIBTRACE.with_name("cutrace-collector"), tmp_path)
    command = ["bash", "-c", f"cd / && {PROGRAMS}/launch_storm 1 8"]
    environment = os.environ | {"LD_PRELOAD": "./libtrace.so"}
    done = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
    )

    (run,) = tmp_path.glob("cutrace-2*")
    assert done.stderr == f"cutrace: trace saved; see `cutrace summary {run}`\n"
    assert "cudaLaunchKernel" in cutrace("summary", cwd=tmp_path).stdout
    cutrace("flame", "-o", "flame.svg", cwd=tmp_path)
    assert "run_worker" in (tmp_path / "flame.svg").read_text()
