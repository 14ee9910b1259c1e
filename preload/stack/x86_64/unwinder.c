/* libunwind, opened privately: linking it would capture the program's C++ exceptions. */
#include "stack/unwinder.h"

#ifdef __x86_64__

#include <dlfcn.h>
#include <unistd.h>

#define UNW_LOCAL_ONLY
#include <libunwind.h>

#include "cupti_search/unwind_names.h"
#include "environment.h"
#include "thread.h"

/* libunwind's names are macros for longer ones. */
#define QUOTE(name) #name
#define SYMBOL_OF(name) QUOTE(name)

#define FUNCTIONS(X)  \
    X(unw_init_local) \
    X(unw_step)       \
    X(unw_get_reg)    \
    X(unw_get_proc_info_by_ip) X(unw_get_accessors) X(unw_flush_cache)

#define AS_POINTER(name) __typeof__(name) *name;
static struct {
    FUNCTIONS(AS_POINTER)
} api;

static unw_addr_space_t address_space;
static __typeof__(((unw_accessors_t *)0)->access_mem) their_access;
static _Atomic bool loaded;

static int read_for_us(uintptr_t context, unw_word_t address, unw_word_t *value);
static void prepare_to_unwind(void);

/* libunwind's own accessor checks addresses through a pipe. Once a daemon has closed every
 * descriptor, that would read from and write into the program's files. The program may use this
 * libunwind too, and gets the accessor that it would have had. */
static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                         void *argument)
{
    uintptr_t context = 0;

    for (struct thread *thread = current_thread; thread; thread = thread->nested)
        context = thread->native.libunwind_context ? thread->native.libunwind_context : context;
    return write || !context ? their_access(space, address, value, write, argument)
                             : read_for_us(context, address, value);
}

static void *open_library(void)
{
    char bundled[PATH_MAX];

    environment_sibling(bundled, BUNDLED_LIBUNWIND);
    return dlopen(access(bundled, R_OK) == 0 ? bundled : SYSTEM_LIBUNWIND, RTLD_NOW | RTLD_LOCAL);
}

void unwinder_load(void)
{
    static _Atomic bool hooked;
    void *library = loaded ? NULL : open_library();
    unw_addr_space_t *space = library ? dlsym(library, SYMBOL_OF(unw_local_addr_space)) : NULL;
    __typeof__(api) found;
    bool complete = space;

#define AS_LOOKUP(name) complete = complete && (found.name = dlsym(library, SYMBOL_OF(name)));
    FUNCTIONS(AS_LOOKUP)
    if (!complete || atomic_exchange(&hooked, true))
        return;
    api = found;
    prepare_to_unwind();
    address_space = *space;

    unw_accessors_t *accessors = api.unw_get_accessors(address_space);
    their_access = accessors->access_mem;
    accessors->access_mem = access_memory;
    loaded = true;
}

HOT bool unwinder_is_loaded(void)
{
    return loaded;
}

void unwinder_forget_unloaded(void)
{
    api.unw_flush_cache(address_space, 0, 0);
}

/* We learn a frame's rule by having libunwind step out of an imaginary frame at the same return
 * address, and seeing where each register came from. Real offsets are multiples of 8, which leaves
 * the low bits to tell: sp is aligned, fp is off by 4, and each word holds its own address plus 1.
 * DWARF expressions bypass the accessor, so what is near sp and fp is real memory. */
enum {
    FP_TAG = 4,
    READ_TAG = 1,
    NEAR_BYTES = 1024,
    MARGIN_BYTES = 1 << 20
};

static _Alignas(8) char imaginary_stack[2 * MARGIN_BYTES];

#define IMAGINARY_SP ((uintptr_t)&imaginary_stack[MARGIN_BYTES])
#define IMAGINARY_FP (IMAGINARY_SP + 2 * NEAR_BYTES + FP_TAG)

static void prepare_to_unwind(void)
{
    for (uintptr_t offset = 0; offset < NEAR_BYTES; offset += 8) {
        uintptr_t above_sp = IMAGINARY_SP + offset, below_fp = IMAGINARY_FP - offset;
        memcpy((void *)above_sp, &(uintptr_t){above_sp + READ_TAG}, 8);
        memcpy((void *)below_fp, &(uintptr_t){below_fp + READ_TAG}, 8);
    }
}

/* The other registers are zero, and a rule that needs one must fail rather than follow it. */
static int read_for_us(uintptr_t context, unw_word_t address, unw_word_t *value)
{
    *value =
        address - context < sizeof(unw_context_t) ? *(unw_word_t *)address : address + READ_TAG;
    return *value ? 0 : -UNW_EBADREG;
}

static bool is_offset(uint64_t value, uint64_t base, int64_t reach)
{
    return (value - base) % 8 == 0 && value - base + reach < 2 * (uint64_t)reach;
}

static struct unwind_rule deduce_rule(uint64_t ip, uint64_t sp, uint64_t fp)
{
    int64_t saved_fp = fp == IMAGINARY_FP ? 0 : (int64_t)(fp - READ_TAG - sp);
    bool is_plain = ip == sp - 8 + READ_TAG && is_offset(saved_fp, 0, INT16_MAX);

    if (is_plain && is_offset(sp, IMAGINARY_SP, INT32_MAX))
        return (struct unwind_rule){(int32_t)(sp - IMAGINARY_SP), (int16_t)saved_fp, RULE_FROM_SP,
                                    0};
    if (is_plain && is_offset(sp, IMAGINARY_FP, INT32_MAX))
        return (struct unwind_rule){(int32_t)(sp - IMAGINARY_FP), (int16_t)saved_fp, RULE_FROM_FP,
                                    0};
    if (is_offset(sp, IMAGINARY_FP + READ_TAG, NEAR_BYTES) && fp == IMAGINARY_FP + READ_TAG)
        return (struct unwind_rule){(int32_t)(sp - READ_TAG - IMAGINARY_FP), 0, RULE_REALIGNED, 0};
    if (sp == IMAGINARY_SP + offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]) + READ_TAG)
        return (struct unwind_rule){.kind = RULE_SIGNAL};
    return (struct unwind_rule){.kind = RULE_UNKNOWN};
}

static struct unwind_rule step_imaginary_frame(unw_context_t *context)
{
    unw_cursor_t cursor;
    unw_word_t ip, sp, fp;
    int stepped = api.unw_init_local(&cursor, context) == 0 ? api.unw_step(&cursor) : -1;

    if (stepped == 0)
        return (struct unwind_rule){.kind = RULE_OUTERMOST};
    if (stepped < 0 || api.unw_get_reg(&cursor, UNW_REG_IP, &ip) != 0 ||
        api.unw_get_reg(&cursor, UNW_REG_SP, &sp) != 0 ||
        api.unw_get_reg(&cursor, UNW_X86_64_RBP, &fp) != 0)
        return (struct unwind_rule){.kind = RULE_UNKNOWN};
    return deduce_rule(ip, sp, fp);
}

struct unwind_rule unwinder_rule(struct thread *thread, const struct loaded_module *module,
                                 uintptr_t return_address)
{
    unw_context_t context = {.uc_mcontext.gregs = {[REG_RIP] = (greg_t)return_address,
                                                   [REG_RSP] = (greg_t)IMAGINARY_SP,
                                                   [REG_RBP] = (greg_t)IMAGINARY_FP}};
    unw_proc_info_t procedure;
    struct unwind_rule rule = FRAME_POINTER_RULE;

    (void)module;
    thread->native.libunwind_context = (uintptr_t)&context;
    if (api.unw_get_proc_info_by_ip(address_space, return_address - 1, &procedure, NULL) == 0)
        rule = step_imaginary_frame(&context);
    thread->native.libunwind_context = 0;
    return rule;
}

#endif
