#pragma once

#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

/* Ends the program if a runtime call fails. */
#define CHECK(call) check_result((call), #call)

static inline void check_result(cudaError_t result, const char *call)
{
    if (result == cudaSuccess)
        return;
    fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(result));
    exit(1);
}
