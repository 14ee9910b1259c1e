"""On a machine with nothing installed, the README's commands work and fetch all that they need."""

import json
import re
import shutil

import pytest

import fresh_debian
from harness import IS_SANITIZED, ROOT
from packaging_builds import made_once, package, sh, wheel

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(IS_SANITIZED, reason="these make builds of their own"),
    pytest.mark.timeout(3600),
]
CHECKOUT = "/root/cutrace"
# One for each program or library that the tests take from outside.
TESTS = [
    "test_a_program_built_with_address_sanitizer_runs",
    "test_click_zooms_and_escape_returns",
    "test_flamegraph_pl_takes_every_line",
    "test_includes_across_boundaries_fail_to_build",
    "test_interpreter_linked_into_a_fixed_address_executable_is_read",
    "test_jemalloc_may_be_preloaded_too",
    "test_man_page_renders_cleanly_and_has_everything",
    "test_mpiruns_ranks_make_one_run",
    "test_pprof_stacks_run_from_the_range_to_the_kernel",
    "test_promtool_accepts_the_file_and_node_exporter_serves_it",
]


def readme_command(start):
    """As it is written there, with its comment."""
    return re.search(rf"^{start} +#.*", (ROOT / "README.md").read_text(), re.M)[0]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Where a root was given the checkout, and nothing but the README's first command was run."""

    def make(directory):
        root = fresh_debian.Root(fresh_debian.PRISTINE).copy(directory / "root")
        checkout = root.directory / CHECKOUT[1:]
        checkout.mkdir()
        files = sh("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout
        sh("cp", "--parents", *files.splitlines(), checkout, cwd=ROOT)
        (directory / "output").write_text(root.run(readme_command("scripts/demo"), CHECKOUT).stdout)

    fresh_debian.require()
    return made_once(tmp_path_factory, "demo", make)


@pytest.fixture
def root(demo, tmp_path):
    yield fresh_debian.Root(demo / "root").copy(tmp_path / "root")
    shutil.rmtree(tmp_path / "root")


def test_demo_prints_a_summary_and_draws_a_flame_graph(demo):
    assert re.search(r"^Verdict .*train\.cu:\d+", (demo / "output").read_text(), re.M | re.S)
    graph = demo / "root" / CHECKOUT[1:] / "build/demo/train-simulated.svg"
    assert "adam_update" in graph.read_text()


def test_the_test_script_installs_what_the_tests_need(root):
    command = readme_command("scripts/test").partition("#")[0]
    output = root.run(f"{command} --quick -v -k '{' or '.join(TESTS)}'", CHECKOUT).stdout
    assert "100% tests passed" in output and "SKIPPED" not in output
    assert set(re.findall(r"PASSED \S+::(\w+)", output)) == set(TESTS)

    root.run("source scripts/common.sh; install_spark", CHECKOUT)
    output = root.run(f"{command} --quick -m heavy -k spark", CHECKOUT).stdout
    assert re.search(r"=+ \d+ passed", output) and "SKIPPED" not in output


def test_the_lint_script_installs_its_tools(root):
    files = "preload/waits.c packaging/roots.py scripts/setup"
    assert "lint: clean" in root.run(f"scripts/lint {files}", CHECKOUT).stderr


@pytest.mark.parametrize("way", ["wheel", "git", "tarball"])
def test_the_main_job_works_outside_the_checkout(root, way, tmp_path_factory):
    root.run(f"cp -r {CHECKOUT}/build/tests/{{simulator,programs/train}} . && mkdir env job")
    if way == "git":
        root.run("apt-get install --yes --no-install-recommends git")
        commit = "git -c user.name=test -c user.email=test@invalid commit --quiet -m All"
        root.run(f"git init --quiet && git add . && {commit}", CHECKOUT)
        root.run(f"python3 -m venv env && env/bin/pip install git+file://{CHECKOUT}")
    elif way == "wheel":
        shutil.copy(wheel(tmp_path_factory), root.directory / "root")
        root.run("python3 -m venv env && env/bin/pip install cutrace-*.whl")
    else:
        shutil.copy(package(tmp_path_factory, "x86_64"), root.directory / "root")
        root.run("tar -xf cutrace-*.tar.gz --strip-components=1 -C env")
    shutil.rmtree(root.directory / CHECKOUT[1:])

    def run(command):
        simulated = "LD_LIBRARY_PATH=~/simulator CUTRACE_CUPTI=~/simulator/libcupti.so.13"
        return root.run(f"PATH=~/env/bin {simulated} {command}", "/root/job").stdout

    run("cutrace record -- ../train 2")
    summary = json.loads(run("cutrace summary --format json"))
    assert summary["complete"] and summary["totals"]["kernel_count"] > 0
    assert re.search(r"main \(train\.cu.*adam_update", run("cutrace flame --format folded"))
