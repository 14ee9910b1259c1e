// A C++ plugin for a C host. It leaves traced frames in every way that C++ can.
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <stdexcept>

#include "scenario.h"

namespace
{
struct Witness {
    const char *name;
    ~Witness()
    {
        launch(1);
        printf("destroyed in %s\n", name);
    }
};

const Witness at_exit{"a static destructor"};
std::atomic<bool> launched, cancelled;

void *leave_by_exit(void *)
{
    Witness witness{"pthread_exit"};
    launch(1);
    pthread_exit(nullptr);
}

void *wait_to_be_cancelled(void *)
{
    Witness witness{"pthread_cancel"};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
    launched = true;
    while (!cancelled)
        usleep(100);
    // The cancellation is pending now, and no call that is traced may act on it.
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, nullptr);
    launch(30000);
    for (;;)
        pause();
}
} // namespace

extern "C" void run()
{
    pthread_t thread;

    try {
        Witness witness{"a throw"};
        launch(1);
        throw std::runtime_error("thrown");
    } catch (const std::runtime_error &error) {
        puts(error.what());
    }
    pthread_create(&thread, nullptr, leave_by_exit, nullptr);
    pthread_join(thread, nullptr);
    pthread_create(&thread, nullptr, wait_to_be_cancelled, nullptr);
    while (!launched)
        usleep(100);
    pthread_cancel(thread);
    cancelled = true;
    pthread_join(thread, nullptr);
}
