/* Another unwinder's answer, a step at a time and with no cache, for comparing our walk against.
 *
 * reference_backtrace() is as unw_backtrace(), but an address at which a signal came is one higher,
 * like a return address. */
#ifdef __aarch64__

/* libgcc's, since an older libunwind cannot read signed frames. */
#include <unwind.h>

struct backtrace {
    void **addresses;
    int depth, capacity;
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument)
{
    struct backtrace *trace = argument;
    int interrupted;
    char *address = (char *)_Unwind_GetIPInfo(context, &interrupted);

    if (!address || trace->depth == trace->capacity)
        return _URC_END_OF_STACK;
    if (trace->depth++ >= 0)
        trace->addresses[trace->depth - 1] = address + interrupted;
    return _URC_NO_REASON;
}

int reference_backtrace(void **addresses, int capacity)
{
    struct backtrace trace = {addresses, -1, capacity}; /* the first frame is this one */

    _Unwind_Backtrace(add_frame, &trace);
    return trace.depth;
}

#else

#include <dlfcn.h>

#define UNW_LOCAL_ONLY
#include <libunwind.h>

#define QUOTE(name) #name
#define FUNCTION(name) ((__typeof__(name) *)dlsym(library, QUOTE(name)))

int reference_backtrace(void **addresses, int capacity)
{
    static void *library;
    unw_context_t context;
    unw_cursor_t cursor;
    unw_word_t address;
    int depth = 0;

    if (!library)
        library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    FUNCTION(unw_flush_cache)(*(unw_addr_space_t *)FUNCTION(unw_local_addr_space), 0, 0);
    getcontext(&context);
    FUNCTION(unw_init_local)(&cursor, &context);
    while (depth < capacity && FUNCTION(unw_step)(&cursor) > 0) {
        FUNCTION(unw_get_reg)(&cursor, UNW_REG_IP, &address);
        int interrupted = FUNCTION(unw_is_signal_frame)(&cursor) > 0;
        addresses[depth++] = (void *)(address + interrupted);
    }
    return depth;
}

#endif
