#include "library.h"

#include <dlfcn.h>

#include "environment.h"
#include "fork_gate.h"
#include "loader_error.h"
#include "send.h"
#include "stack/modules.h"

enum {
    MAX_CALLERS = 256
};

#define C10 "libc10.so"
#define TORCH_CPU "libtorch_cpu.so"

static const struct {
    const char *symbol, *library;
} functions[PYTORCH_FUNCTIONS] = {
    [PYTORCH_REPORT_MEMORY] = {SYMBOL_REPORT_MEMORY, C10},
    [PYTORCH_REPORT_OUT_OF_MEMORY] = {SYMBOL_REPORT_OUT_OF_MEMORY, C10},
    [PYTORCH_NEXT_SEQUENCE] = {SYMBOL_NEXT_SEQUENCE, TORCH_CPU},
    [PYTORCH_THREAD_NUMBER] = {SYMBOL_THREAD_NUMBER, TORCH_CPU},
    [PYTORCH_EVALUATE] = {SYMBOL_EVALUATE, TORCH_CPU},
    [PYTORCH_EXECUTE_3] = {SYMBOL_EXECUTE_3, TORCH_CPU},
    [PYTORCH_EXECUTE_4] = {SYMBOL_EXECUTE_4, TORCH_CPU},
};

/* The libraries that have called us, each kept loaded. `size` is stored last. */
static struct calling_library {
    _Atomic uintptr_t size;
    uintptr_t start;
    void *functions[PYTORCH_FUNCTIONS];
} callers[MAX_CALLERS];
static _Atomic unsigned callers_used;

/* The program's own handle reaches the global scope, and so our wrappers. */
static void *find_in(const char *path, enum pytorch_function function)
{
    void *library = *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;

    return library ? dlsym(library, functions[function].symbol) : NULL;
}

/* The loader's order: the global scope, then the caller's dependencies, which is where Python has
 * PyTorch. A tail call hides the caller, and then the library's usual name has to do. */
static void *ask_loader(enum pytorch_function function, const char *caller_path)
{
    return dlsym(RTLD_NEXT, functions[function].symbol)
               ?: find_in(caller_path, function) ?: find_in(functions[function].library, function);
}

static void remember_caller(const struct loaded_module *module)
{
    unsigned index = callers_used < MAX_CALLERS ? callers_used++ : MAX_CALLERS;

    if (index >= MAX_CALLERS)
        return;
    dlopen(module->path, RTLD_LAZY | RTLD_NOLOAD);
    for (enum pytorch_function function = 0; function < PYTORCH_FUNCTIONS; function++)
        callers[index].functions[function] = ask_loader(function, module->path);
    callers[index].start = module->start;
    atomic_store_explicit(&callers[index].size, module->end - module->start, memory_order_release);
}

static COLD void *find_function(enum pytorch_function function, const void *caller, bool is_new)
{
    int saved_errno = errno;
    void *loader_error = loader_error_save();
    struct loaded_module module = {0};

    if (fork_gate_enter()) {
        module_containing((uintptr_t)caller, &module);
        fork_gate_leave();
    }
    if (is_new && module.end)
        remember_caller(&module);

    void *address = ask_loader(function, module.path);
    loader_error_restore(loader_error);
    errno = saved_errno;
    return address;
}

HOT void *pytorch_function(enum pytorch_function function, const void *caller)
{
    unsigned count = atomic_load_explicit(&callers_used, memory_order_relaxed);

    for (unsigned i = 0; i < count && i < MAX_CALLERS; i++) {
        uintptr_t size = atomic_load_explicit(&callers[i].size, memory_order_acquire);

        if (size && (uintptr_t)caller - callers[i].start < size)
            return callers[i].functions[function] ?: find_function(function, caller, false);
    }
    return find_function(function, caller, true);
}

static bool is_first_time(_Atomic uint64_t *done_in, const struct thread *thread)
{
    return atomic_exchange(done_in, thread->epoch) != thread->epoch;
}

void pytorch_report_unknown_autograd(struct thread *thread)
{
    static _Atomic uint64_t reported_in;

    if (is_first_time(&reported_in, thread))
        send_note(thread, REPORT_WARNING,
                  "This PyTorch's autograd is not one that cutrace knows, so backward work stays "
                  "under the line that called backward(). Upgrade cutrace.");
}

static bool reaches(const char *path, enum pytorch_function function)
{
    void *loader_error = loader_error_save();
    bool is_there = find_in(path, function);

    loader_error_restore(loader_error);
    return is_there;
}

void pytorch_consider_library(struct thread *thread, const char *path)
{
    static _Atomic uint64_t allocator_checked_in, autograd_checked_in;
    unsigned wanted = settings.options.trace;

    if (wanted & TRACE_TENSORS && strstr(path, "/libc10_cuda.so") &&
        is_first_time(&allocator_checked_in, thread) &&
        !(reaches(path, PYTORCH_REPORT_MEMORY) && reaches(path, PYTORCH_REPORT_OUT_OF_MEMORY)))
        send_note(thread, REPORT_WARNING,
                  "This PyTorch's allocator is not one that cutrace knows, so tensors or "
                  "out-of-memory errors are not recorded. Upgrade cutrace.");
    if (wanted & TRACE_CALLS && strstr(path, "/" TORCH_CPU) &&
        is_first_time(&autograd_checked_in, thread) &&
        !(reaches(path, PYTORCH_NEXT_SEQUENCE) && reaches(path, PYTORCH_THREAD_NUMBER) &&
          reaches(path, PYTORCH_EVALUATE)))
        pytorch_report_unknown_autograd(thread);
}
