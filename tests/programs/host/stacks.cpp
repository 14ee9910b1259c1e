// Launches from stacks whose frames a test knows. A comment names each line that it looks for.
#include <alloca.h>
#include <dlfcn.h>
#include <signal.h>

#include <cstdint>
#include <random>

#include "scenario.h"

#pragma GCC optimize("omit-frame-pointer")

namespace model
{
struct Layer {
    static inline __attribute__((always_inline)) void apply()
    {
        launch_grid(1); // in apply
        KEEP_FRAME();
    }
    NOINLINE void forward();
};

void Layer::forward()
{
    apply(); // in forward
}
} // namespace model

static void callers(char **)
{
    model::Layer().forward(); // in callers
    KEEP_FRAME();
}

static NOINLINE void recurse(long depth)
{
    if (depth > 1)
        recurse(depth - 1);
    else
        launch_grid(1);
    KEEP_FRAME();
}

static void deep(char **arguments)
{
    recurse(number(arguments[0]));
    KEEP_FRAME();
}

// The random walk: each step takes one of these kinds of frame, as the next digit of `path` says.
// The launch at the end prints what libunwind makes of its stack.
using Step = void(uint64_t path, int left);
static Step plain, twin, with_alloca, realigned, in_signal_handler, in_library;
static Step *const steps[] = {plain, twin, with_alloca, realigned, in_signal_handler, in_library};
static int (*reference_backtrace)(void **, int);
static void (*library_call)(Step *, uint64_t, int);
static std::mt19937 generator;

static NOINLINE void launch_and_print()
{
    void *addresses[256];
    int depth = reference_backtrace(addresses, 256);

    launch_grid(1);
    for (int i = 1; i < depth; i++) {
        Dl_info module;
        REQUIRE(dladdr(addresses[i], &module));
        printf("%s+%ld ", module.dli_fname, (char *)addresses[i] - (char *)module.dli_fbase);
    }
    puts("");
}

static NOINLINE void go_on(uint64_t path, int left)
{
    if (left)
        steps[path % 6](path / 6, left - 1);
    else
        launch_and_print();
    KEEP_FRAME();
}

static NOINLINE void plain(uint64_t path, int left)
{
    go_on(path, left);
    __asm__ volatile("nop");
}

// Its frame is the size of plain()'s, so only return addresses tell their stacks apart.
static NOINLINE void twin(uint64_t path, int left)
{
    go_on(path, left);
    __asm__ volatile("nop; nop");
}

static NOINLINE void with_alloca(uint64_t path, int left)
{
    void *block = alloca(16 + generator() % 4 * 16);

    go_on(path, left);
    __asm__ volatile("" ::"r"(block));
}

static NOINLINE void realigned(uint64_t path, int left)
{
    alignas(64) char aligned[64];
    void *block = alloca(16 + generator() % 4 * 16);

    go_on(path, left);
    __asm__ volatile("" ::"r"(block), "r"(aligned));
}

static uint64_t signal_path;
static int signal_left;

static NOINLINE void in_signal_handler(uint64_t path, int left)
{
    struct sigaction action = {};

    action.sa_handler = [](int) { go_on(signal_path, signal_left); };
    action.sa_flags = SA_NODEFER;
    sigaction(SIGUSR1, &action, nullptr);
    signal_path = path;
    signal_left = left;
    raise(SIGUSR1);
    KEEP_FRAME();
}

static NOINLINE void in_library(uint64_t path, int left)
{
    library_call(go_on, path, left);
    KEEP_FRAME();
}

// random_walk SEED LAUNCHES LIBRARY...: the libraries take turns at one address.
static void random_walk(char **arguments)
{
    void *library = nullptr;
    char **next = arguments + 2;

    generator.seed(number(arguments[0]));
    reference_backtrace =
        (decltype(reference_backtrace))dlsym(dlopen(*next++, RTLD_NOW), "reference_backtrace");
    for (long i = 0; i < number(arguments[1]); i++) {
        if (i % 2000 == 0) {
            if (library)
                dlclose(library);
            library = dlopen(next[i / 2000 % 2], RTLD_NOW);
            library_call = (decltype(library_call))dlsym(library, "call");
        }
        go_on(generator(), (int)(generator() % 5));
    }
}

SCENARIOS(SCENARIO(callers), SCENARIO(deep), SCENARIO(random_walk))
