#!/bin/bash
# usage: stubs.sh SIMULATOR SITE_PACKAGES DIRECTORY
#
# Build a library in DIRECTORY that defines every driver call and every call of NVIDIA's libraries in
# SITE_PACKAGES, each to abort with its name. Preloaded after the stand-ins, it gets only the calls
# that they lack. Triton links to a libcuda.so, so that goes there too.
set -euo pipefail
simulator=$1 packages=$2 output=$3/libunsimulated.so

mkdir -p "$3"
ln -sfr "$simulator/libcuda.so.1" "$3/libcuda.so"
ln -sfr "$simulator/libcuda.so.1" "$3/libcuda.so.1"

names() {
    sed -nE 's/.*_CBID_(cu\w+) *=.*/\1/p' "$packages"/nvidia/*/include/cupti_driver_cbid.h
    shopt -s nullglob # releases differ in their libraries
    nm --dynamic --defined-only \
        "$packages"/nvidia/*/lib/lib{cu{blas,blasLt,dart,dnn,fft,pti,rand,solver,sparse},nccl}.so.* |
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
    names | grep -vE "$harmless" | sort -u | sed 's/.*/void &(void) { fail("&"); }/'
} | cc -shared -fPIC -Wl,-soname,libunsimulated.so -x c - -o "$output.$$"
mv "$output.$$" "$output"
