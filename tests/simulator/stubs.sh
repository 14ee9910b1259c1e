#!/bin/bash
# usage: stubs.sh OUTPUT CUPTI_INCLUDE_DIR [LIBRARY...]
#
# Build a library that defines every driver call and every call of NVIDIA's LIBRARYs, each to abort
# with its name. Preloaded after the stand-ins, it gets only the calls that they lack.
set -euo pipefail
output=$1 include=$2
shift 2

names() {
    sed -nE 's/.*_CBID_(cu\w+) *=.*/\1/p' "$include/cupti_driver_cbid.h"
    (($# == 0)) || nm --dynamic --defined-only "$@" |
        sed -nE 's/^\w+ [TW] ((__cuda|cu|nccl)\w+).*/\1/p'
}

# The real libraries answer these without a GPU, and PyTorch asks them whether it uses them or not.
harmless='^cu(dnn|fft|rand|solver|sparse)\w*Get(Version|CudartVersion|Property|ErrorString)$'

{
    cat <<'END'
#include <stdio.h>
#include <stdlib.h>
static void fail(const char *name)
{
    fprintf(stderr, "CUDA simulator: %s is not simulated\n", name);
    abort();
}
END
    names "$@" | grep -vE "$harmless" | sort -u | sed 's/.*/void &(void) { fail("&"); }/'
} | cc -shared -fPIC -Wl,-soname,libunsimulated.so -x c - -o "$output.$$"
mv "$output.$$" "$output"
