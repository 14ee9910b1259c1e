/* The options, and the variables that bring the driver, NVTX and child processes to us. */
#pragma once

#include "channel/channel.h"

#define CUDA_INJECTION_VARIABLE "CUDA_INJECTION64_PATH"
#define NVTX_INJECTION_VARIABLE "NVTX_INJECTION64_PATH"

struct settings {
    struct options options;
    char error[OPTION_ERROR_SIZE]; /* why there can be no recording, if there cannot */
    char library[PATH_MAX];        /* our own path */
    int64_t start, run_wall_start;
    /* The tools that these variables named before we came, if any. */
    const char *other_cuda_tool, *other_nvtx_tool;
    const char *record_socket; /* if `cutrace record` started the run */
};

/* Valid after environment_prepare(). */
extern struct settings settings;

/* Runs as our constructor, and sooner if another library's constructor calls CUDA. */
void environment_prepare(void);

/* Writes the path of `name` in the directory of our own library. */
void environment_sibling(char path[PATH_MAX], const char *name);

/* The environment without LD_PRELOAD and our options, for free(). NULL if out of memory. */
char **environment_for_helper(void);
