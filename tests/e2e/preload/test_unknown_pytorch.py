"""A PyTorch that is not as we know it runs unharmed, and the trace says what was left alone."""

import pytest

from harness import cutrace
from recording import compile_c, record, summary

LIBRARY = r"""
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <string.h>

#define NAMED(symbol) __asm__(symbol)
unsigned long next_number(void) NAMED("_ZN2at15sequence_number17get_and_incrementEv");
unsigned long thread_number(void) NAMED("_ZN2at14RecordFunction15currentThreadIdEv");
void evaluate(void *engine, void *task, char *node, void *inputs, void *queue) NAMED(
    "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERN"
    "S0_11InputBufferERKS2_INS0_10ReadyQueueEE" SUFFIX);

static unsigned long issued, evaluated;
unsigned long next_number(void) { return issued++; }
unsigned long thread_number(void) { return 1; }

void evaluate(void *engine, void *task, char *node, void *inputs, void *queue)
{
    evaluated += !engine && !task && !inputs && !queue && *node == 'n';
    evaluated += cudaDeviceSynchronize();
}

void train(void)
{
    char node[256];

    cudaDeviceSynchronize();
    memset(node, 'n', sizeof node);
    for (unsigned long i = 0; i < 20; i++)
        if (next_number() == i)
            evaluate(0, 0, node, 0, 0);
    printf("%lu nodes\n", evaluated);
}
"""
HOST = r"""
#include <dlfcn.h>

int main(int count, char **arguments)
{
    ((void (*)(void))dlsym(dlopen(arguments[count - 1], RTLD_NOW | RTLD_LOCAL), "train"))();
}
"""


@pytest.mark.parametrize(
    ("name", "suffix", "left_alone"),
    [
        ("libtorch_cpu.so", "", "autograd"),  # its nodes are laid out otherwise
        ("libtorch_cpu.so", "b", "autograd"),  # its engine takes another argument
        ("libc10_cuda.so", "b", "allocator"),
    ],
)
def test_it_runs_as_it_would_and_the_trace_says_so(tmp_path, name, suffix, left_alone):
    flags = "-shared", "-fno-inline", f'-DSUFFIX="{suffix}"'
    library = compile_c(tmp_path / name, LIBRARY, *flags)
    done = record(tmp_path / "run", compile_c(tmp_path / "host", HOST), library, simulated=True)
    assert (done.stdout, done.stderr) == ("20 nodes\n", "")
    assert summary(tmp_path / "run")["totals"]["cuda_api_count"] == 21
    warning = f"This PyTorch's {left_alone} is not one that cutrace knows"
    assert " ".join(cutrace("summary", tmp_path / "run").stderr.split()).count(warning) == 1
