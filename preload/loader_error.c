#include "loader_error.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* There is no interface for setting the error. Since 2.34 glibc keeps it behind one pointer, which
 * is this far from each thread's descriptor; 0 if it does not. */
static uintptr_t state_offset;

static void **state(void)
{
    return (void **)((uintptr_t)pthread_self() + state_offset);
}

void loader_error_prepare(void)
{
    void *saved = loader_error_save();
    void *address = dlvsym(RTLD_DEFAULT, "__libc_dlerror_result", "GLIBC_PRIVATE");

    loader_error_restore(saved);
    if (address)
        state_offset = (uintptr_t)address - (uintptr_t)pthread_self();
}

void *loader_error_save(void)
{
    if (state_offset)
        return __atomic_exchange_n(state(), NULL, __ATOMIC_RELAXED);

    const char *text = dlerror();
    return text ? strdup(text) : NULL;
}

void loader_error_restore(void *saved)
{
    if (dlerror())
        dlerror(); /* frees the text */
    if (state_offset) {
        *state() = saved;
    } else if (saved) {
        dlopen(saved, 0); /* fails for its mode, with a message that begins with the old one */
        free(saved);
    }
}
