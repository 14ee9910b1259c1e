"""The program does what it would have done untraced, and the counts are exact."""

import ctypes.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import LIBTRACE, PROGRAMS, by_name
from recording import (
    collector_of,
    compile_c,
    eventually,
    folded,
    launch_count,
    record,
    require_namespaces,
    start,
    summary,
)

PROCESSES, THREADS = PROGRAMS / "processes", PROGRAMS / "threads"


def record_and_compare(run, *command, **options):
    untraced = subprocess.run(
        list(map(str, command)), input="", capture_output=True, text=True, check=False
    )
    if untraced.returncode == 77:
        pytest.skip("this machine allows no PID namespace")
    done = record(run, *command, status=untraced.returncode, **options)
    assert (done.returncode, done.stdout, done.stderr) == (0, untraced.stdout, untraced.stderr)
    return done.stdout


def calls_by_process(run):
    return sorted(process["cuda_api_count"] for process in summary(run)["processes"])


def test_errno_signals_descriptors_and_the_sticky_error_are_left_alone(tmp_path):
    assert "sticky error" in record_and_compare(tmp_path, PROCESSES, "own_state")


def test_forked_children_write_their_own_traces(tmp_path):
    record_and_compare(tmp_path, PROCESSES, "fork_without_exec")
    assert calls_by_process(tmp_path) == [3, 4, 20]
    assert by_name(summary(tmp_path)["ranges"]) == {"parent": 1}


def test_a_thousand_forks_while_eight_threads_launch(tmp_path):
    launched = int(record(tmp_path, PROCESSES, "fork_storm").stdout)
    assert calls_by_process(tmp_path) == [5] * 10 + [launched]


def test_vfork_spawn_system_and_exec_after_a_change_of_directory(tmp_path):
    relative = {"LD_PRELOAD": os.path.relpath(LIBTRACE, tmp_path), "CUTRACE_OUTPUT": "run"}
    record_and_compare(tmp_path, PROCESSES, "spawn_every_way", cwd=tmp_path, env=relative)
    assert calls_by_process(tmp_path / "run") == [2, 7, 7, 7, 7]


def test_a_daemon_keeps_its_files_and_is_still_recorded(tmp_path):
    record(tmp_path / "run", PROCESSES, "daemonise", tmp_path, quiet=0)
    eventually(
        lambda: [p["ending"] for p in summary(tmp_path / "run")["processes"]] == ["exit"] * 2
    )
    assert (tmp_path / "done").exists()
    assert [(tmp_path / str(fd)).read_text() for fd in range(8)] == ["mine"] * 8
    assert calls_by_process(tmp_path / "run") == [1, 7]


@pytest.mark.parametrize("scenario", ["wait_for_all", "subreaper", "first_process"])
def test_a_program_that_waits_for_all_its_children_finds_only_its_own(tmp_path, scenario):
    assert record_and_compare(tmp_path, PROCESSES, scenario) == "1 children, 1 signals\n"
    assert launch_count(tmp_path) == 4 and summary(tmp_path)["complete"]


def test_exceptions_thread_exit_and_cancellation_run_a_plugins_destructors(tmp_path):
    output = record_and_compare(tmp_path, PROGRAMS / "plugin_host", PROGRAMS / "libunwinding.so")
    assert output.count("destroyed in") == 4 and "CUDA is not global" in output
    assert launch_count(tmp_path) == 30_006


def test_launches_from_a_signal_handler_are_all_counted(tmp_path):
    launched = int(record(tmp_path, THREADS, "from_signal_handler").stdout)
    assert launch_count(tmp_path) == launched


@pytest.mark.parametrize("simulated", [False, True])
def test_the_first_launch_may_be_on_a_small_stack(tmp_path, simulated):
    record(tmp_path, THREADS, "one_after_another", 2, simulated=simulated)
    assert launch_count(tmp_path) == 2


def test_launches_from_a_fiber_have_its_stack(tmp_path):
    record_and_compare(tmp_path, THREADS, "from_fiber")
    stacks = folded(tmp_path, "--weight", "count")
    assert sum(n for stack, n in stacks.items() if any("in_fiber" in f for f in stack)) == 3


def test_launches_from_a_threads_destructors_are_counted(tmp_path):
    record_and_compare(tmp_path, THREADS, "from_key_destructor")
    assert launch_count(tmp_path) == 3


def test_threads_still_running_at_exit_keep_what_they_had_done(tmp_path):
    launched = int(record(tmp_path, THREADS, "exit_while_launching").stdout)
    assert launch_count(tmp_path) >= launched and summary(tmp_path)["complete"]


EARLY_AND_LATE = """#include "scenario.h"
static void at_exit(void) { launch(20); }
__attribute__((constructor)) static void before(void) { launch(1); atexit(at_exit); }
__attribute__((destructor)) static void after(void) { launch(300); }
void run(void) { launch(4000); }
"""
CALLS_RUN = "void run(void); int main(void) { run(); }"


def test_calls_before_our_constructor_and_after_our_destructor_are_counted(tmp_path):
    library = compile_c(tmp_path / "libearly.so", EARLY_AND_LATE, "-shared")
    record_and_compare(tmp_path / "run", compile_c(tmp_path / "app", CALLS_RUN, library))
    assert launch_count(tmp_path / "run") == 4321 and summary(tmp_path / "run")["complete"]


OPENS_SIBLING = """#include <dlfcn.h>
#include "scenario.h"
void run(void) { launch(1); puts(dlopen("libsibling.so", RTLD_NOW) ? "found" : dlerror()); }
"""


def test_a_library_still_finds_its_sibling_through_origin(tmp_path):
    compile_c(tmp_path / "libsibling.so", "int sibling;", "-shared")
    library = compile_c(tmp_path / "libfirst.so", OPENS_SIBLING, "-shared", "-Wl,-rpath,$ORIGIN")
    assert "found" in record_and_compare(tmp_path / "run", PROGRAMS / "plugin_host", library)


OTHER_PRELOAD = """#include <stdio.h>
#include <cuda_runtime_api.h>
cudaError_t cudaLaunchKernel(const void *f, dim3 g, dim3 b, void **a, size_t s, cudaStream_t t)
{ puts("theirs"); return cudaSuccess; }
"""


def test_another_preloads_wrapper_is_still_called(tmp_path):
    other = compile_c(tmp_path / "other.so", OTHER_PRELOAD, "-shared")
    done = record(
        tmp_path / "run", PROCESSES, "launches", 2, env={"LD_PRELOAD": f"{LIBTRACE} {other}"}
    )
    assert done.stdout == "theirs\ntheirs\n" and launch_count(tmp_path / "run") == 2


@pytest.mark.parametrize("order", ["{ours}:{theirs}", "{theirs}:{ours}"])
def test_jemalloc_may_be_preloaded_too(tmp_path, order):
    jemalloc = ctypes.util.find_library("jemalloc") or pytest.skip("no jemalloc")
    env = {"LD_PRELOAD": order.format(ours=LIBTRACE, theirs=jemalloc)}
    record_and_compare(tmp_path, PROCESSES, "fork_without_exec", env=env)
    assert calls_by_process(tmp_path) == [3, 4, 20]


def test_a_program_built_with_address_sanitizer_runs(tmp_path):
    source = '#include "scenario.h"\nint main(void) { nvtxMarkA("hello"); launch(9); }'
    record_and_compare(tmp_path / "run", compile_c(tmp_path / "app", source, "-fsanitize=address"))
    assert launch_count(tmp_path / "run") == 9


PROBE = """#include <dlfcn.h>
#include <stdio.h>
extern int cudaMalloc(void **, size_t) __attribute__((weak));
int main(void) { printf("%d %d\\n", !!cudaMalloc, !!dlsym(RTLD_DEFAULT, "cudaLaunchKernel")); }
"""


def test_a_probe_for_cuda_finds_none(tmp_path):
    assert record_and_compare(tmp_path / "run", compile_c(tmp_path / "probe", PROBE)) == "0 0\n"


def test_a_child_that_drops_the_preload_is_still_traced_by_injection(tmp_path):
    command = ["env", "-u", "LD_PRELOAD", PROGRAMS / "launch_storm", 1, 100]
    record(tmp_path, *command, simulated=True)
    assert summary(tmp_path)["totals"]["kernel_count"] == launch_count(tmp_path) == 100


def test_unbalanced_and_overdeep_ranges_are_accounted_for(tmp_path):
    record(tmp_path, THREADS, "unbalanced_ranges")
    result = summary(tmp_path)
    assert by_name(result["ranges"])["deep"] + result["totals"]["dropped_count"] == 1500
    assert by_name(result["ranges"])["after"] == 1 and result["totals"]["range_count"] == 1026


LOADS_A_MODEL = """#include <sys/prctl.h>
#include "scenario.h"
char *volatile model;
int main(void) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    model = memset(malloc(64 << 20), 1, 64 << 20);
    launch(1);
    free(model);
    meet_test("freed");
}
"""


def test_the_child_that_a_subreaper_keeps_holds_none_of_its_memory(tmp_path):
    def anonymous_kib(pid):
        return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0])

    with start(tmp_path / "run", compile_c(tmp_path / "app", LOADS_A_MODEL)) as program:
        assert program.stdout.readline() == "freed\n"
        collector = Path(f"/proc/{collector_of(tmp_path / 'run')}/status")
        child = int(collector.read_text().split("PPid:")[1].split()[0])
        eventually(lambda: anonymous_kib(child) < 8 << 10)
        assert child != program.pid and f"PPid:\t{child}\n" in collector.read_text()
        program.communicate("\n")
    assert program.returncode == 0 and launch_count(tmp_path / "run") == 1


FIBERS = """#include <sys/mman.h>
#include <ucontext.h>
#include "scenario.h"
enum { SIZE = 96 << 10 };
static ucontext_t home, parent, child;
static char *stacks[20];
static void make(ucontext_t *fiber, char *stack, void (*run)(void)) {
    getcontext(fiber);
    fiber->uc_stack = (stack_t){.ss_sp = stack, .ss_size = SIZE};
    fiber->uc_link = &home;
    makecontext(fiber, run, 0);
}
static void work(void) { launch(1); }
static void spawn(void) { make(&child, stacks[9], work); }
int main(int, char **argv) {
    _Alignas(1 << 16) char own[20][128 << 10];
    int on_heap = !strcmp(argv[1], "heap");
    launch(1);
    for (int i = 0; i < 20; i++)
        stacks[i] = on_heap ? malloc(SIZE) : own[i];
    make(&parent, stacks[19], spawn);
    swapcontext(&home, &parent);
    for (int i = 19; i > 9; i--)  /* the child's frame pointer still leads to its parent's stack */
        on_heap ? free(stacks[i]) : (void)mprotect(stacks[i], sizeof own[i], PROT_NONE);
    swapcontext(&home, &child);
}
"""


@pytest.mark.parametrize("where", ["heap", "stack"])
def test_a_fiber_may_point_to_a_stack_that_is_gone(tmp_path, where):
    unlimited = ["sh", "-c", 'ulimit -s $(ulimit -Hs) && exec "$@"', "sh"]
    program = compile_c(tmp_path / "app", FIBERS, "-O0")
    record_and_compare(tmp_path / "run", *unlimited, program, where)
    assert launch_count(tmp_path / "run") == 2


PENDING_DLERROR = """#include <dlfcn.h>
#include "scenario.h"
int main(void) {
    cudaGetLastError();
    dlsym(RTLD_DEFAULT, "missing");
    launch(1);
    const char *text = dlerror();
    cudaStreamQuery(0);
    puts(text ?: "none");
    cudaDeviceSynchronize();
    puts(dlerror() ?: "none");
}
"""


def test_a_pending_dlerror_is_kept_and_none_is_made(tmp_path):
    output = record_and_compare(tmp_path / "run", compile_c(tmp_path / "app", PENDING_DLERROR))
    assert "missing" in output and output.endswith("none\n")


HIGH_DESCRIPTOR = """#include <sys/resource.h>
#include <unistd.h>
#include "scenario.h"
int main(void) {
    int ends[2];
    REQUIRE(pipe(ends) == 0 && dup2(ends[1], 500) == 500 && close(ends[1]) == 0);
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 100}) == 0);
    launch(1);
    close(500);
    alarm(100);
    return read(ends[0], ends, 1);
}
"""


def test_the_collector_keeps_no_descriptor_even_from_above_the_limit(tmp_path):
    record_and_compare(tmp_path / "run", compile_c(tmp_path / "app", HIGH_DESCRIPTOR))
    assert launch_count(tmp_path / "run") == 1


CANCELLED_WAIT = """#include <pthread.h>
#include <sys/wait.h>
#include "scenario.h"
static void *wait_for_child(void *by_pid) {
    pthread_cancel(pthread_self());
    by_pid ? waitpid(-1, NULL, 0) : wait(NULL);
    return NULL;
}
int main(void) {
    for (long by_pid = 0; by_pid < 2; by_pid++) {
        pthread_t thread;
        void *result;
        pthread_create(&thread, NULL, wait_for_child, (void *)by_pid);
        pthread_join(thread, &result);
        REQUIRE(result == PTHREAD_CANCELED);
    }
}
"""


def test_a_wait_for_a_child_can_be_cancelled(tmp_path):
    record_and_compare(tmp_path / "run", compile_c(tmp_path / "app", CANCELLED_WAIT))


UNSHARES = """#define _GNU_SOURCE
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>
#include "scenario.h"
int main(void) {
    REQUIRE(unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0);
    nvtxMarkA("unshared");
    pid_t child = fork();
    if (child == 0)
        return getpid() != 1;
    int status;
    REQUIRE(child > 0 && wait(&status) == child && status == 0);
}
"""


def test_fork_works_after_a_new_pid_namespace(tmp_path):
    require_namespaces()
    assert "untraced" in record(tmp_path / "run", compile_c(tmp_path / "app", UNSHARES)).stderr


LAUNCHER = """
import ctypes, os, sys
ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER
wait, *worker = sys.argv[1:]
workers = {os.spawnv(os.P_NOWAIT, worker[0], worker) for _ in range(4)}
try:
    while True:
        workers.remove(eval(wait))
except ChildProcessError:
    print(len(workers), "left")
"""


@pytest.mark.parametrize(
    ("wait", "worker"),
    [
        ("os.wait()[0]", ["launches", 1]),
        ("os.wait3(0)[0]", ["die", "kill", 1]),
        ("os.waitid(os.P_ALL, 0, os.WEXITED).si_pid", ["die", "exec", 1]),
    ],
)
def test_a_launcher_that_adopts_orphans_finds_only_its_workers(tmp_path, wait, worker):
    launcher = [sys.executable, "-c", LAUNCHER, wait]
    assert record_and_compare(tmp_path, *launcher, PROCESSES, *worker) == "0 left\n"
    assert launch_count(tmp_path) == 4
