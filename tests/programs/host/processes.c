/* Forks, execs, daemonises and dies, with launches in between. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenario.h"

static char *self[] = {"/proc/self/exe", "launches", "7", NULL};

static void reap(pid_t child)
{
    int status;

    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void launches(char **arguments)
{
    launch(number(arguments[0]));
}

static void fork_without_exec(UNUSED char **arguments)
{
    nvtxRangePushA("parent");
    launch(10);
    for (int raw = 0; raw < 2; raw++) {
        pid_t child = raw ? (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork();
        if (child == 0) {
            launch(3 + raw);
            nvtxRangePop();
            _exit(0);
        }
        reap(child);
    }
    launch(10);
    nvtxRangePop();
}

static atomic_bool stopping;
static atomic_long launched;

static void *launch_until_stopped(UNUSED void *argument)
{
    for (; !stopping; usleep(100), launched += 10)
        launch(10);
    return NULL;
}

/* Every hundredth child makes calls of its own. */
static void fork_storm(UNUSED char **arguments)
{
    pthread_t threads[8];

    for (int i = 0; i < 8; i++)
        pthread_create(&threads[i], NULL, launch_until_stopped, NULL);
    for (int i = 0; i < 1000; i++) {
        pid_t child = fork();
        if (child == 0) {
            for (int calls = i % 100 == 99 ? 5 : 0; calls > 0; calls--)
                cudaDeviceSynchronize();
            _exit(0);
        }
        reap(child);
    }
    stopping = true;
    for (int i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", (long)launched);
}

static void spawn_every_way(UNUSED char **arguments)
{
    char command[64];
    pid_t child;

    launch(1);
    REQUIRE(chdir("/") == 0);
    if ((child = vfork()) == 0) { /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        execv(self[0], self);
        _exit(1);
    }
    reap(child);
    REQUIRE(posix_spawn(&child, self[0], NULL, NULL, self, environ) == 0);
    reap(child);
    snprintf(command, sizeof command, "/proc/%d/exe launches 7", getpid());
    REQUIRE(system(command) == 0); /* NOLINT(cert-env33-c) */
    launch(1);
    execv(self[0], self);
    abort();
}

/* Machine code with no unwind information, and rubbish for a frame pointer, that calls launch(5).
 */
static void launch_from_generated_code(void)
{
#ifdef __aarch64__
    /* stp x29, x30, [sp, -16]!; mov x29, 0x1234; blr x1; ldp x29, x30, [sp], 16; ret */
    static const unsigned code[] = {0xa9bf7bfd, 0xd282469d, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#else
    /* push rbp; mov ebp, 0x1234; call rsi; pop rbp; ret */
    static const unsigned char code[] = {0x55, 0xbd, 0x34, 0x12, 0, 0, 0xff, 0xd6, 0x5d, 0xc3};
#endif
    char *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    REQUIRE(page != MAP_FAILED);
    __builtin___clear_cache(page, mempcpy(page, code, sizeof code));
    ((void (*)(long, void (*)(long)))page)(5, launch);
}

/* Leaves files 0 to 7 in the given directory, and "done" once it has checked their offsets. */
static void daemonise(char **arguments)
{
    REQUIRE(chdir(arguments[0]) == 0);
    launch(1);
    if (fork() != 0)
        return;
    setsid();
    launch(2);
    for (int fd = 0; fd < FD_SETSIZE; fd++)
        close(fd);
    for (char name[] = "0"; *name < '8'; ++*name) {
        int fd = open(name, O_RDWR | O_CREAT, 0600);
        REQUIRE(fd == *name - '0' && pwrite(fd, "mine", 4, 0) == 4);
    }
    launch_from_generated_code();
    for (int fd = 0; fd < 8; fd++)
        REQUIRE(lseek(fd, 0, SEEK_CUR) == 0);
    REQUIRE(open("done", O_WRONLY | O_CREAT, 0600) == 8);
}

static atomic_int child_signals;

static void count_child_signal(UNUSED int signal_number)
{
    child_signals++;
}

static void wait_for_all(UNUSED char **arguments)
{
    int children = 0;

    signal(SIGCHLD, count_child_signal);
    launch(4);
    if (fork() == 0)
        _exit(0);
    while (wait(NULL) > 0 || errno == EINTR)
        children++;
    printf("%d children, %d signals\n", children, (int)child_signals);
}

static void subreaper(char **arguments)
{
    REQUIRE(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    wait_for_all(arguments);
}

/* Exits with 77 where namespaces are not allowed. */
static void first_process(char **arguments)
{
    if (unshare(CLONE_NEWPID) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0)
        exit(77);

    pid_t child = fork();
    if (child == 0) {
        REQUIRE(getpid() == 1);
        wait_for_all(arguments);
        exit(0);
    }
    reap(child);
}

static void die(char **arguments)
{
    const char *how = arguments[0];

    nvtxRangePushA("never popped");
    launch(number(arguments[1]));
    if (strcmp(how, "_exit") == 0)
        _exit(0);
    if (strcmp(how, "exec") == 0)
        execl("/bin/true", "true", NULL);
    if (strcmp(how, "abort") == 0)
        abort();
    raise(strcmp(how, "segv") == 0 ? SIGSEGV : SIGKILL);
}

/* Launches as many times as each argument says, meeting the test after each. */
static void in_stages(char **arguments)
{
    for (; *arguments; arguments++) {
        launch(number(*arguments));
        meet_test("launched");
    }
    puts("finished");
}

/* The limit does not bind root. */
static void at_process_limit(UNUSED char **arguments)
{
    REQUIRE(getuid() != 0 || setuid(65534) == 0);
    REQUIRE(setrlimit(RLIMIT_NPROC, &(struct rlimit){1, 1}) == 0);
    launch(100);
}

/* Not pipes: libunwind 1.6 opens one as it starts, though it is never let use it. */
static int count_descriptors(void)
{
    struct stat status;
    int count = 0;

    for (int fd = 0; fd < 1024; fd++)
        count += fstat(fd, &status) == 0 && !S_ISFIFO(status.st_mode);
    return count;
}

/* Prints what a call must leave alone. The runtime is started first, by a call that is not traced.
 */
static void own_state(UNUSED char **arguments)
{
    sigset_t mask;
    int devices;

    cudaGetDeviceCount(&devices);
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    for (int i = 0; i < 50000; i++) {
        errno = EDOM;
        launch(1);
        REQUIRE(errno == EDOM);
    }
    printf("sticky error %d, %d descriptors\n", cudaGetLastError(), count_descriptors());
    sigprocmask(SIG_SETMASK, NULL, &mask);
    for (int number = 1; number < SIGRTMIN - 2; number++) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        printf("%d%d", sigismember(&mask, number), action.sa_handler != SIG_DFL);
    }
}

SCENARIOS(SCENARIO(launches), SCENARIO(fork_without_exec), SCENARIO(fork_storm),
          SCENARIO(spawn_every_way), SCENARIO(daemonise), SCENARIO(wait_for_all),
          SCENARIO(subreaper), SCENARIO(first_process), SCENARIO(die), SCENARIO(in_stages),
          SCENARIO(at_process_limit), SCENARIO(own_state))
