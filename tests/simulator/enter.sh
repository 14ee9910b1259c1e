#!/bin/bash
# usage: enter.sh SIMULATOR SITE_PACKAGES STUBS COMMAND...
#
# Run a command with the stand-ins in SIMULATOR in place of the NVIDIA libraries in SITE_PACKAGES.
# STUBS is the directory that stubs.sh made.
set -euo pipefail
simulator=$1 packages=$2 stubs=$3
shift 3

major=13 runtime=$simulator
[[ -d $packages/nvidia/cu13 ]] || major=12 runtime=$simulator/cuda12
# PyTorch's DT_RPATH comes before LD_LIBRARY_PATH, but a library already loaded comes before both.
preloads=("$simulator/libcuda.so.1" "$runtime"/lib{cudart,cupti}.so."$major"
    "$simulator"/libraries/lib{cublasLt.so."$major",cublas.so."$major",nccl.so.2}
    "$stubs/libunsimulated.so")

export LD_PRELOAD="${LD_PRELOAD:+$LD_PRELOAD }${preloads[*]}"
export LD_LIBRARY_PATH=$runtime:$simulator${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export CUDA_SIM_HOPPER=${CUDA_SIM_HOPPER:-1} CUDA_SIM_SMALL_COPIES=${CUDA_SIM_SMALL_COPIES:-1}
export TRITON_LIBCUDA_PATH=$stubs
export TORCH_CUDNN_SDPA_DEPRIORITIZED=1 # cuDNN is not simulated
export USE_HUB_KERNELS=0                # transformers would download kernels
exec "$@"
