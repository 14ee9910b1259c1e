/* Launches from awkward places, and in awkward numbers. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#include "scenario.h"

static atomic_long launched;
static atomic_bool stopping;

static pthread_t start_small_thread(void *(*body)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    if (pthread_attr_setstacksize(&attributes, 64 << 10) !=
        0) /* Arm allows no less than twice that */
        pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    REQUIRE(pthread_create(&thread, &attributes, body, argument) == 0);
    pthread_attr_destroy(&attributes);
    return thread;
}

static void *launch_once(void *barrier)
{
    nvtxRangePushA("thread");
    launch(1);
    if (barrier)
        pthread_barrier_wait(barrier);
    nvtxRangePop();
    return NULL;
}

/* The first call of all, with everything that it starts, is made on a 64 KB stack. */
static void one_after_another(char **arguments)
{
    for (long count = number(arguments[0]); count > 0; count--)
        pthread_join(start_small_thread(launch_once, NULL), NULL);
    meet_test("done");
}

static void all_at_once(char **arguments)
{
    long count = number(arguments[0]);
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_barrier_t barrier;

    pthread_barrier_init(&barrier, NULL, count + 1);
    for (long i = 0; i < count; i++)
        threads[i] = start_small_thread(launch_once, &barrier);
    pthread_barrier_wait(&barrier);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
    meet_test("done");
}

static void on_alarm(UNUSED int signal_number)
{
    launch_grid(2);
    launched++;
}

static void from_signal_handler(UNUSED char **arguments)
{
    long own = 1;

    launch(1);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    for (; launched < 2000; own++)
        launch(1);
    signal(SIGALRM, SIG_IGN);
    printf("%ld\n", own + launched);
}

static NOINLINE void in_fiber(void)
{
    launch(3);
    KEEP_FRAME();
}

static void from_fiber(UNUSED char **arguments)
{
    static char stack[128 << 10];
    ucontext_t fiber, back;

    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &back;
    makecontext(&fiber, in_fiber, 0);
    swapcontext(&back, &fiber);
}

static void *launch_until_stopped(UNUSED void *argument)
{
    for (; !stopping; launched++)
        launch(1);
    return NULL;
}

static void exit_while_launching(UNUSED char **arguments)
{
    for (int i = 0; i < 3; i++)
        start_small_thread(launch_until_stopped, NULL);
    while (launched < 1000)
        usleep(1000);
    printf("%ld\n", (long)launched);
}

static void launch_in_destructor(UNUSED void *value)
{
    launch(1);
}

static void *set_key(void *key)
{
    launch(1);
    pthread_setspecific(*(pthread_key_t *)key, key);
    return NULL;
}

static void from_key_destructor(UNUSED char **arguments)
{
    pthread_key_t key;

    launch(1);
    pthread_key_create(&key, launch_in_destructor);
    pthread_join(start_small_thread(set_key, &key), NULL);
}

/* Opens each library in turn, calls its `run` and closes it, while other threads launch. */
static void library_storm(char **arguments)
{
    long rounds = number(arguments[0]);
    pthread_t threads[2];

    for (int i = 0; i < 2; i++)
        threads[i] = start_small_thread(launch_until_stopped, NULL);
    for (long round = 0; round < rounds; round++) {
        for (char **path = arguments + 1; *path; path++) {
            void *library = dlopen(*path, RTLD_NOW);
            REQUIRE(library);
            ((void (*)(void))dlsym(library, "run"))();
            dlclose(library);
        }
    }
    stopping = true;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", (long)launched);
}

/* No two are alike, even with their counters folded. */
static void distinct_names(char **arguments)
{
    for (long count = number(arguments[0]); count > 0; count--) {
        char name[32];
        snprintf(name, sizeof name, "x%lxy", count);
        nvtxRangePushA(name);
        if (count % 1000 == 0)
            launch(1);
        nvtxRangePop();
    }
    meet_test("done");
}

static void unbalanced_ranges(UNUSED char **arguments)
{
    nvtxRangePushA(NULL);
    nvtxRangePop();
    REQUIRE(nvtxRangePop() < 0);
    nvtxRangeEnd(12345);
    for (int level = 0; level < 1500; level++)
        REQUIRE(nvtxRangePushA("deep") == level);
    for (int level = 1499; level >= 0; level--)
        REQUIRE(nvtxRangePop() == level);
    REQUIRE(nvtxRangePop() < 0);
    nvtxRangePushA("after");
    nvtxRangePop();
}

/* Each argument names a range with a launch in it. */
static void named_ranges(char **arguments)
{
    for (; *arguments; arguments++) {
        nvtxRangePushA(*arguments);
        launch(1);
        nvtxRangePop();
    }
}

SCENARIOS(SCENARIO(one_after_another), SCENARIO(all_at_once), SCENARIO(from_signal_handler),
          SCENARIO(from_fiber), SCENARIO(exit_while_launching), SCENARIO(from_key_destructor),
          SCENARIO(library_storm), SCENARIO(distinct_names), SCENARIO(unbalanced_ranges),
          SCENARIO(named_ranges))
