/* Finds the process's Python interpreter, and decides whether we can read it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "layout.h"

struct thread;

/* Written once, before python_is_readable() turns true. None of the functions needs the GIL. */
extern struct interpreter {
    struct python_layout layout;
    size_t layout_index; /* in python_layouts */
    uintptr_t runtime;
    size_t runtime_size;                  /* of that variable, which is never unmapped */
    struct runtime_layout runtime_layout; /* with the published offsets filled in */
    uintptr_t (*own_thread_state)(void);
    uintptr_t (*gil_holder)(void); /* only in layouts without thread_status */
    uintptr_t (*main_interpreter)(void);
    uintptr_t (*first_thread_state)(uintptr_t interpreter);
    int (*is_finalizing)(void);         /* stays true afterwards */
    intptr_t (*hash)(uintptr_t object); /* only for a plain str or bytes */
    uintptr_t code_type, text_type, bytes_type;
    uintptr_t counting_iterator_types[5]; /* whose first member says how far they have got */
    _Atomic bool is_readable;
} python;

static inline bool python_is_readable(void)
{
    return atomic_load_explicit(&python.is_readable, memory_order_acquire);
}

/* Looks among the global symbols. Takes the loader's lock, so call it inside the fork gate. */
void python_find(void);

/* A stack runs through this library. If it is a libpython that python_find() could not see, because
 * it came later or was opened locally, this takes the loader's lock, once. */
void python_consider_library(const char *path);

/* Whether the module that is loaded at [start, end) holds the interpreter. Takes no lock. */
bool python_lives_in(uintptr_t start, uintptr_t end);

/* Tells the trace, once a session, which Python this is, and if it cannot be read, why. */
void python_report(struct thread *thread);
