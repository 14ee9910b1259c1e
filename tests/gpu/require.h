#pragma once

#include <stdio.h>
#include <stdlib.h>

/* The exit status by which a workload says that this machine lacks something it needs. */
enum {
    EXIT_UNAVAILABLE = 77
};

/* Make a CUDA or cuBLAS call, and end the program unless it succeeds. */
#define REQUIRE(call) require_success((int)(call), #call)

static inline void require_success(int status, const char *call)
{
    if (status == 0)
        return;
    fprintf(stderr, "%s failed with status %d\n", call, status);
    exit(EXIT_FAILURE);
}
