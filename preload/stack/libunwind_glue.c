#include "libunwind_glue.h"

#include <dlfcn.h>

#define UNW_LOCAL_ONLY
#include <libunwind.h>

#include "environment.h"
#include "peek.h"
#include "thread.h"

/* libunwind's names are macros for longer ones. */
#define QUOTE(name) #name
#define SYMBOL_OF(name) QUOTE(name)

#define FUNCTIONS(X)                                                                  \
    X(unw_init_local)                                                                 \
    X(unw_step)                                                                       \
    X(unw_get_reg) X(unw_get_proc_info_by_ip) X(unw_get_accessors) X(unw_flush_cache) \
        X(unw_backtrace)

#define AS_POINTER(name) __typeof__(name) *name;
static struct {
    FUNCTIONS(AS_POINTER)
} api;

static unw_addr_space_t address_space;
static __typeof__(((unw_accessors_t *)0)->access_mem) their_access;
static _Atomic bool loaded;

/* We learn a frame's rule by having libunwind step out of an imaginary frame at the same return
 * address. Its stack lies where no memory can, and each word there holds its own address plus a
 * tag. So the registers after the step tell where each came from. */
#define IMAGINARY_SP UINT64_C(0x4000000000000000)
#define IMAGINARY_FP UINT64_C(0x4000100000000000)
#define READ_TAG UINT64_C(0x0100000000000000)

/* The top of our own live data on this thread's stack, or 0 if libunwind was not called by us. */
static uintptr_t our_stack_top(void)
{
    uintptr_t top = 0;

    for (struct thread *thread = current_thread; thread; thread = thread->nested)
        top = thread->native.libunwind_top ? thread->native.libunwind_top : top;
    return top;
}

/* libunwind's own accessor checks addresses through a pipe. Once a daemon has closed every
 * descriptor, that would read from and write into the program's files. */
static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                         void *argument)
{
    uintptr_t top = our_stack_top();

    if (write || !top)
        return their_access(space, address, value, write, argument);
    if (address >= IMAGINARY_SP / 2)
        *value = address + READ_TAG;
    else if (address >= (uintptr_t)&top && address < top)
        memcpy(value, (const void *)address, sizeof *value);
    else if (!peek(address, value, sizeof *value))
        return -UNW_EINVAL;
    return 0;
}

static void *open_library(void)
{
    char bundled[PATH_MAX];

    environment_sibling(bundled, "libcutrace-unwind.so");
    return dlopen(access(bundled, R_OK) == 0 ? bundled : "libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
}

void libunwind_load(void)
{
    static _Atomic bool hooked;
    void *library = loaded ? NULL : open_library();
    unw_addr_space_t *space = library ? dlsym(library, SYMBOL_OF(unw_local_addr_space)) : NULL;
    __typeof__(api) found;
    bool complete = space;

#define AS_LOOKUP(name) complete = complete && (found.name = dlsym(library, SYMBOL_OF(name)));
    FUNCTIONS(AS_LOOKUP)
    if (!complete) {
        if (!loaded)
            dlerror(); /* the failure is not the program's to find */
        return;
    }
    if (atomic_exchange(&hooked, true))
        return;
    api = found;
    address_space = *space;

    unw_accessors_t *accessors = api.unw_get_accessors(address_space);
    their_access = accessors->access_mem;
    accessors->access_mem = access_memory;
    loaded = true;
}

bool libunwind_is_loaded(void)
{
    return loaded;
}

void libunwind_forget_unloaded(void)
{
    api.unw_flush_cache(address_space, 0, 0);
}

#ifdef __x86_64__

static bool is_near(uint64_t value, uint64_t base, int64_t reach)
{
    return value - base + reach < 2 * (uint64_t)reach;
}

static struct rule deduce_rule(uint64_t ip, uint64_t sp, uint64_t fp)
{
    int64_t saved_fp = fp == IMAGINARY_FP ? 0 : (int64_t)(fp - READ_TAG - sp);
    bool is_plain = ip == sp - 8 + READ_TAG && is_near(saved_fp, 0, INT16_MAX);

    if (is_plain && is_near(sp, IMAGINARY_SP, INT32_MAX))
        return (struct rule){(int32_t)(sp - IMAGINARY_SP), (int16_t)saved_fp, RULE_FROM_SP, 0};
    if (is_plain && is_near(sp, IMAGINARY_FP, INT32_MAX))
        return (struct rule){(int32_t)(sp - IMAGINARY_FP), (int16_t)saved_fp, RULE_FROM_FP, 0};
    if (is_near(sp, IMAGINARY_FP + READ_TAG, INT16_MAX) && fp == IMAGINARY_FP + READ_TAG)
        return (struct rule){(int32_t)(sp - READ_TAG - IMAGINARY_FP), 0, RULE_REALIGNED, 0};
    if (sp == IMAGINARY_SP + offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]) + READ_TAG)
        return (struct rule){.kind = RULE_SIGNAL};
    return (struct rule){.kind = RULE_UNKNOWN};
}

struct rule libunwind_rule(uintptr_t return_address)
{
    unw_context_t context = {0};
    unw_cursor_t cursor;
    unw_proc_info_t procedure;
    unw_word_t ip, sp, fp;

    if (api.unw_get_proc_info_by_ip(address_space, return_address - 1, &procedure, NULL) != 0)
        return FRAME_POINTER_RULE;
    context.uc_mcontext.gregs[REG_RIP] = (greg_t)return_address;
    context.uc_mcontext.gregs[REG_RSP] = IMAGINARY_SP;
    context.uc_mcontext.gregs[REG_RBP] = IMAGINARY_FP;

    int stepped = api.unw_init_local(&cursor, &context) == 0 ? api.unw_step(&cursor) : -1;
    if (stepped == 0)
        return (struct rule){.kind = RULE_OUTERMOST};
    if (stepped < 0 || api.unw_get_reg(&cursor, UNW_REG_IP, &ip) != 0 ||
        api.unw_get_reg(&cursor, UNW_REG_SP, &sp) != 0 ||
        api.unw_get_reg(&cursor, UNW_X86_64_RBP, &fp) != 0)
        return (struct rule){.kind = RULE_UNKNOWN};
    return deduce_rule(ip, sp, fp);
}

#else

size_t libunwind_backtrace(uintptr_t *addresses, size_t capacity)
{
    int depth = api.unw_backtrace((void **)addresses, (int)capacity);
    return depth > 0 ? depth : 0;
}

#endif
