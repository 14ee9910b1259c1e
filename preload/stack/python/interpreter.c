#include "interpreter.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

#include "fork_gate.h"
#include "loader_error.h"
#include "memory.h"
#include "send.h"

struct interpreter python;

/* Threads that race to find the interpreter all write the same values. */
static struct {
    _Atomic uintptr_t address; /* of one of its functions; set last */
    char version[32];
    const char *why_unreadable;
} found;

static void *either_symbol(void *library, const char *name, const char *older_name)
{
    void *symbol = dlsym(library, name);
    return symbol ? symbol : dlsym(library, older_name);
}

static bool bind_symbols(void *library)
{
    static const char *const iterators[COUNT_OF(python.counting_iterator_types)] = {
        "PyRangeIter_Type", "PyListIter_Type", "PyListRevIter_Type", "PyTupleIter_Type",
        "PyEnum_Type"};

    for (size_t i = 0; i < COUNT_OF(iterators); i++)
        python.counting_iterator_types[i] = (uintptr_t)dlsym(library, iterators[i]);
    python.own_thread_state = dlsym(library, "PyGILState_GetThisThreadState");
    python.gil_holder =
        either_symbol(library, "PyThreadState_GetUnchecked", "_PyThreadState_UncheckedGet");
    python.main_interpreter = dlsym(library, "PyInterpreterState_Main");
    python.first_thread_state = dlsym(library, "PyInterpreterState_ThreadHead");
    python.is_finalizing = either_symbol(library, "Py_IsFinalizing", "_Py_IsFinalizing");
    python.hash = dlsym(library, "PyObject_Hash");
    python.code_type = (uintptr_t)dlsym(library, "PyCode_Type");
    python.text_type = (uintptr_t)dlsym(library, "PyUnicode_Type");
    python.bytes_type = (uintptr_t)dlsym(library, "PyBytes_Type");
    return python.own_thread_state && python.gil_holder && python.main_interpreter &&
           python.first_thread_state && python.is_finalizing && python.hash && python.code_type;
}

static const struct python_layout *layout_for(const char *version)
{
    long minor = strncmp(version, "3.", 2) == 0 ? strtol(version + 2, NULL, 10) : 0;

    for (size_t i = 0; i < COUNT_OF(python_layouts); i++)
        if (python_layouts[i].minor == minor)
            return &python_layouts[i];
    return NULL;
}

/* From 3.13 the runtime begins with a table of its own offsets. Before that, all that shows a
 * changed layout is the size of a code object, so a prerelease is not trusted. */
static bool layout_fits(const struct python_layout *layout, void *library)
{
    const char *offsets = dlsym(library, "_PyRuntime");

    if (word_at((const char *)python.code_type, layout->type_instance_size) != layout->code_size)
        return false;
    if (!layout->published[0].at)
        return !strpbrk(found.version, "abr");
    if (!offsets || memcmp(offsets, "xdebugpy", 8) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(layout->published) && layout->published[i].at; i++)
        if (word_at(offsets, layout->published[i].at) != layout->published[i].value)
            return false;
    return true;
}

static void find_runtime(const struct python_layout *layout, const char *runtime)
{
    struct runtime_layout own = layout->runtime;
    uint32_t *published[] = {&own.finalizing, &own.interpreters, &own.gil, &own.gc,
                             &own.collecting};
    ElfW(Sym) *symbol = NULL;
    Dl_info library;

    for (size_t i = 0; layout->published[0].at && i < COUNT_OF(published); i++)
        *published[i] = word_at(runtime, *published[i]);
    if (dladdr1(runtime, &library, (void **)&symbol, RTLD_DL_SYMENT) && symbol)
        python.runtime_size = symbol->st_size;
    python.runtime = (uintptr_t)runtime;
    python.runtime_layout = own;
}

/* NULL if there is none. */
static const char *why_unreadable(void *library, const char *description)
{
    const struct python_layout *layout = layout_for(found.version);

    if (strstr(description, "free-threading"))
        return "is a free-threaded build";
    if (!layout)
        return "is a version that this cutrace does not know";
    if (!bind_symbols(library))
        return "does not export its C API";
    if (!layout_fits(layout, library))
        return "is not laid out as its releases are";
    find_runtime(layout, dlsym(library, "_PyRuntime"));
    python.layout = *layout;
    python.layout_index = layout - python_layouts;
    return NULL;
}

static void examine(void *library)
{
    const char *(*describe)(void) = found.address ? NULL : dlsym(library, "Py_GetVersion");

    if (describe) {
        const char *description = describe();
        size_t length = strcspn(description, " ");

        memcpy(found.version, description,
               length < sizeof found.version ? length : sizeof found.version - 1);
        found.why_unreadable = why_unreadable(library, description);
        found.address = (uintptr_t)describe;
        python.is_readable = !found.why_unreadable;
    }
}

void python_find(void)
{
    examine(RTLD_DEFAULT);
}

void python_consider_library(const char *path)
{
    static _Atomic bool tried;

    if (found.address || tried || !strstr(path, "/libpython3.") || !fork_gate_enter())
        return;

    /* Never closed, since we keep pointers into it. */
    void *loader_error = loader_error_save();
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (library)
        examine(library);
    loader_error_restore(loader_error);
    tried = true;
    fork_gate_leave();
}

bool python_lives_in(uintptr_t start, uintptr_t end)
{
    return found.address && found.address - start < end - start;
}

static COLD void send_report(struct thread *thread)
{
    send_note(thread, REPORT_PYTHON_VERSION, "%s", found.version);
    if (found.why_unreadable)
        send_note(thread, REPORT_WARNING,
                  "There are no Python frames, only native ones, because Python %s %s. Use an "
                  "ordinary build of CPython 3.%d to 3.%d.",
                  found.version, found.why_unreadable, python_layouts[0].minor,
                  python_layouts[COUNT_OF(python_layouts) - 1].minor);
}

HOT void python_report(struct thread *thread)
{
    static _Atomic uint64_t reported_in;

    if (unlikely(reported_in != thread->epoch) && found.address &&
        atomic_exchange(&reported_in, thread->epoch) != thread->epoch)
        send_report(thread);
}
