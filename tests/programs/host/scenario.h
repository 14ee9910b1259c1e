/* For programs that act out one of several scenarios, chosen by their first argument. */
#pragma once

#include <cuda_runtime_api.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))

/* After a call, keeps it from being a tail call, so that the caller stays on the stack. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

#define REQUIRE(condition)                                                          \
    do {                                                                            \
        if (!(condition)) {                                                         \
            fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
            exit(99);                                                               \
        }                                                                           \
    } while (0)

/* `grid` tells launches apart in the trace. */
static inline __attribute__((always_inline)) cudaError_t launch_grid(unsigned grid)
{
    static const char kernel = 0;
    dim3 blocks = {grid, 1, 1}, threads = {32, 1, 1};

    return cudaLaunchKernel(&kernel, blocks, threads, NULL, 0, NULL);
}

static inline void launch(long count)
{
    for (long i = 0; i < count; i++)
        launch_grid(1);
}

/* Prints a line, and waits for the test to send one. */
static inline void meet_test(const char *word)
{
    char line[16];

    puts(word);
    fflush(stdout);
    REQUIRE(fgets(line, sizeof line, stdin));
}

struct scenario {
    const char *name;
    void (*act)(char **arguments);
};

/* clang-format off */
#define SCENARIO(name) {#name, name}
/* clang-format on */

#define SCENARIOS(...)                                                                  \
    int main(int argc, char **argv)                                                     \
    {                                                                                   \
        static const struct scenario scenarios[] = {__VA_ARGS__};                       \
        for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++) { \
            if (strcmp(argv[1], scenarios[i].name) == 0) {                              \
                scenarios[i].act(argv + 2);                                             \
                return 0;                                                               \
            }                                                                           \
        }                                                                               \
        fprintf(stderr, "%s: name a scenario\n", argv[0]);                              \
        return 2;                                                                       \
    }

#define UNUSED __attribute__((unused))

static inline long number(const char *text)
{
    return strtol(text, NULL, 10);
}
