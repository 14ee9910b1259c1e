/* A thread of cutrace's own, inside the program. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* It is detached, and takes none of the program's signals. */
static inline bool own_thread_start(void *(*run)(void *))
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all, mask;

    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    int error = pthread_create(&thread, &attributes, run, NULL);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    pthread_attr_destroy(&attributes);
    return error == 0;
}
