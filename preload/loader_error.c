#include "loader_error.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "stack/peek.h"

/* There is no interface for setting the error, but glibc keeps it behind one pointer in each
 * thread. Since 2.34 that is this far from the thread's descriptor, and before then under this key.
 */
static uintptr_t state_offset;
static int state_key = -1;

static void **state(void)
{
    return (void **)((uintptr_t)pthread_self() + state_offset);
}

/* The key whose value, a `struct dl_action_result`, holds the text that dlerror() has just given.
 */
static int key_of_error(const char *text)
{
    struct {
        int code, returned;
        bool is_allocated;
        const char *object, *text;
    } result;

    for (int key = 0; text && key < PTHREAD_KEYS_MAX; key++) {
        void *value = pthread_getspecific(key);
        if (value && peek((uintptr_t)value, &result, sizeof result) && result.text == text)
            return key;
    }
    return -1;
}

void loader_error_prepare(void)
{
    void *saved = loader_error_save();
    void *address = dlvsym(RTLD_DEFAULT, "__libc_dlerror_result", "GLIBC_PRIVATE");
    int key = key_of_error(dlerror());

    loader_error_restore(saved);
    state_key = key;
    if (address)
        state_offset = (uintptr_t)address - (uintptr_t)pthread_self();
}

void *loader_error_save(void)
{
    if (state_offset)
        return __atomic_exchange_n(state(), NULL, __ATOMIC_RELAXED);
    if (state_key >= 0) {
        void *saved = pthread_getspecific(state_key);
        pthread_setspecific(state_key, NULL);
        return saved;
    }

    const char *text = dlerror();
    return text ? strdup(text) : NULL;
}

void loader_error_restore(void *saved)
{
    if (dlerror())
        dlerror(); /* frees the text */
    if (state_offset) {
        *state() = saved;
    } else if (state_key >= 0) {
        free(pthread_getspecific(state_key));
        pthread_setspecific(state_key, saved);
    } else if (saved) {
        dlopen(saved, 0); /* fails for its mode, with a message that begins with the old one */
        free(saved);
    }
}
