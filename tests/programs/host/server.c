/* What long-lived programs do without end: new names, new libraries and new processes. */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "scenario.h"

enum {
    LIBRARIES_KEPT = 200,
    IN_FLIGHT = 64
};

/* With no counter that could be folded away. */
static const char *unique_name(unsigned long number, int length)
{
    static char name[1 << 16];

    snprintf(name, sizeof name, "request %08x_%0*dx", (unsigned)number * 2654435761U, length, 0);
    return name;
}

/* Loads a new copy of `original` in the current directory, calls it, and deletes an old copy. */
static void compile_and_run(const char *original, long number)
{
    static char image[1 << 20];
    static ssize_t size;
    char path[PATH_MAX];

    if (!size)
        REQUIRE((size = read(open(original, O_RDONLY), image, sizeof image)) > 0);
    snprintf(path, sizeof path, "./jit%ld.so", number);

    int fd = creat(path, 0700);
    REQUIRE(write(fd, image, size) == size && close(fd) == 0);

    void *library = dlopen(path, RTLD_NOW);
    REQUIRE(library);
    ((void (*)(void))dlsym(library, "run_compiled"))();
    dlclose(library);
    snprintf(path, sizeof path, "jit%ld.so", number - LIBRARIES_KEPT);
    unlink(path);
}

/* LIBRARY COUNT */
static void jit(char **arguments)
{
    for (long i = 0; i < number(arguments[1]); i++)
        compile_and_run(arguments[0], i);
    cudaDeviceSynchronize();
    meet_test("done");
}

/* COUNT LENGTH ALLOCATIONS: a launch under each name, and under the first ones an allocation too.
 */
static void names(char **arguments)
{
    long count = number(arguments[0]), length = number(arguments[1]), kept = number(arguments[2]);
    void *memory;

    for (long i = 0; i < count; i++) {
        nvtxRangePushA(unique_name(i, (int)length));
        if (i < kept)
            REQUIRE(cudaMalloc(&memory, 256) == cudaSuccess);
        launch(1);
        nvtxRangePop();
    }
    cudaDeviceSynchronize();
    meet_test("done");
}

/* COUNT: starts that many ranges, and then ends them all. */
static void requests(char **arguments)
{
    static nvtxRangeId_t ids[1 << 16];
    long count = number(arguments[0]);

    for (long i = 0; i < count; i++)
        ids[i] = nvtxRangeStartA("request");
    meet_test("started");
    for (long i = 0; i < count; i++)
        nvtxRangeEnd(ids[i]);
    meet_test("ended");
}

static void serve(long request)
{
    static struct {
        nvtxRangeId_t range;
        void *memory;
    } in_flight[IN_FLIGHT];
    __typeof__(&in_flight[0]) slot = &in_flight[request % IN_FLIGHT];

    if (slot->memory) {
        cudaFree(slot->memory);
        nvtxRangeEnd(slot->range);
    }
    slot->range = nvtxRangeStartA(unique_name(request, 8));
    REQUIRE(cudaMalloc(&slot->memory, 4096) == cudaSuccess);
    launch(8);
}

/* LIBRARY SECONDS: about 500 requests, 10 libraries and a fork each second. */
static void soak(char **arguments)
{
    time_t end = time(NULL) + number(arguments[1]);

    serve(0);
    puts("started");
    fflush(stdout);
    for (long round = 0, request = 1; time(NULL) < end; round++) {
        for (int i = 0; i < 50; i++)
            serve(request++);
        compile_and_run(arguments[0], round);
        cudaDeviceSynchronize();
        if (round % 10 == 0 && fork() == 0)
            _exit(0);
        while (waitpid(-1, NULL, WNOHANG) > 0)
            ;
        usleep(100000);
    }
}

SCENARIOS(SCENARIO(jit), SCENARIO(names), SCENARIO(requests), SCENARIO(soak))
