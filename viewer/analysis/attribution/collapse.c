#include "analysis/attribution/collapse.h"

#include <string.h>

#include "analysis/attribution/library.h"
#include "base/signature.h"

/* "forward" for "Linear.forward". Names are qualified from Python 3.11 on. */
static const char *own_name(const struct shown_frame *frame)
{
    const char *dot = frame->name[0] == '<' ? NULL : strrchr(frame->name, '.');

    return dot ? dot + 1 : frame->name;
}

/* A decorator's wrapper is a function that is defined in another. */
static bool is_closure(const struct shown_frame *frame)
{
    const char *locals = g_strrstr(frame->name, "<locals>.");

    return locals && locals + strlen("<locals>.") == own_name(frame);
}

static bool python_passes_call_on(const struct shown_frame *frame)
{
    static const char *const files[] = {"<frozen *",
                                        "*runpy.py",
                                        "*threading.py",
                                        "*contextlib.py",
                                        "*functools.py",
                                        "*multiprocessing/process.py",
                                        "*multiprocessing/spawn.py",
                                        "*multiprocessing/popen_*",
                                        "*concurrent/futures/*",
                                        "*torch/_ops.py",
                                        "*torch/overrides.py",
                                        "*torch/autograd/function.py",
                                        "*torch/_dynamo/*",
                                        "*torch/_functorch/*",
                                        "*torch/_inductor/*",
                                        "*torch/_subclasses/*",
                                        "*torch/_library/*",
                                        "*torch/fx/*",
                                        NULL};
    static const char *const names[] = {"_call_impl", "_wrapped_call_impl",
                                        "__call__",   "__torch_*__",
                                        "decorate_*", "inner",
                                        "wrapped",    "wrapper",
                                        NULL};

    return is_closure(frame) || is_generated_code(frame) ||
           matches_any_glob(names, own_name(frame)) || matches_any_glob(files, frame->file);
}

static bool is_of_pytorch(const struct shown_frame *frame)
{
    const char *binary = frame->module ? path_last_part(frame->module) : "";

    return g_str_has_prefix(binary, "libtorch") || g_str_has_prefix(binary, "libc10");
}

static bool native_passes_call_on(const struct shown_frame *frame)
{
    static const char *const names[] = {"execute_native_thread_routine",
                                        "std::thread::*",
                                        "std::_Function_handler::*",
                                        "std::__invoke*",
                                        "pybind11::*",
                                        "c10::impl::*",
                                        "c10::Dispatcher::*",
                                        "torch::autograd::*",
                                        NULL};
    static const char *const binaries[] = {"*/libtorch_python.so", "*/__triton_launcher*",
                                           "*libstdc++.so*", NULL};
    g_autofree char *base = name_base(frame->name);

    return matches_any_glob(names, base) ||
           (is_of_pytorch(frame) && g_str_has_prefix(base, "std::")) ||
           matches_any_glob(binaries, frame->module);
}

static enum prominence python_prominence(const struct shown_frame *frame)
{
    static const char *const landmarks[] = {"forward", "step", "[!_]*_step", NULL};
    /* They explain work that the program did not ask for: torch.compile's, and checkpointing's. */
    static const char *const phases[] = {"compile_frame", "autotune_to_one_config", "recompute_fn",
                                         NULL};
    const char *name = own_name(frame);

    if (g_str_has_prefix(frame->name, LAYER_PREFIX) || g_strv_contains(phases, name))
        return PROMINENCE_LANDMARK;
    if (python_passes_call_on(frame))
        return PROMINENCE_PASSING;
    if (matches_any_glob(landmarks, name))
        return PROMINENCE_LANDMARK;
    return name[0] == '<' || (name[0] == '_' && !g_str_has_suffix(name, "__")) ? PROMINENCE_PRIVATE
                                                                               : PROMINENCE_PUBLIC;
}

enum prominence prominence_of_frame(const struct shown_frame *frame)
{
    if (frame->kind == SHOWN_PYTHON)
        return python_prominence(frame);
    if (native_passes_call_on(frame))
        return PROMINENCE_PASSING;
    return strstr(frame->name, "+0x") ? PROMINENCE_PRIVATE : PROMINENCE_PUBLIC;
}

static bool passes_call_on(const struct shown_frame *frame, bool has_operator)
{
    if (!frame->library)
        return false;
    if (has_operator && frame->kind == SHOWN_NATIVE && frame->origin == ORIGIN_FORWARD)
        return true;
    return frame->prominence == PROMINENCE_PASSING || (has_operator && is_of_pytorch(frame));
}

static bool in_one_library(const struct shown_frame *a, const struct shown_frame *b)
{
    return a->kind == b->kind && a->origin == b->origin && a->library == b->library;
}

/* GCC splits a function in two and inlines one half into the other, which then seems to call
 * itself. A forward operator is there to be recognised: the operators within it add nothing. Nor
 * does the engine's range, where the node that it is named for follows. */
static bool is_redundant(const struct shown_frame *frame, const struct shown_frame *previous,
                         const struct shown_frame *next)
{
    if (frame->kind == SHOWN_NATIVE)
        return next && next->inlined && next->name == frame->name;
    if (frame->kind != SHOWN_OPERATOR)
        return false;
    if (next && g_str_has_prefix(frame->name, ENGINE_PREFIX))
        return g_str_equal(frame->name + strlen(ENGINE_PREFIX), next->name);
    return frame->origin == ORIGIN_FORWARD && previous && previous->kind == SHOWN_OPERATOR;
}

/* Keeps the landmarks, and the first public frame before them. A stretch with neither is
 * kept only where it is all that says what was running. */
static void collapse_stretch(const struct shown_frame *const *frames, size_t count, bool is_midway,
                             GPtrArray *kept)
{
    guint before = kept->len;

    for (size_t i = 0; i < count; i++)
        if (frames[i]->prominence == PROMINENCE_LANDMARK ||
            (kept->len == before && frames[i]->prominence == PROMINENCE_PUBLIC))
            g_ptr_array_add(kept, (void *)frames[i]);
    if (kept->len == before && !is_midway)
        g_ptr_array_add(kept, (void *)frames[0]);
}

/* Notes divide a stack into those of several threads. Where one of them has an operator, that says
 * all that PyTorch's native frames would, and for a forward operator any library's. */
static void drop_passing_frames(const struct shown_frame *frames, size_t depth, GPtrArray *left)
{
    for (size_t first = 0, end; first < depth; first = end) {
        bool has_operator = false;

        for (end = first + 1; end < depth && frames[end].kind != SHOWN_NOTE;)
            end++;
        for (size_t i = first; i < end; i++)
            has_operator |= frames[i].kind == SHOWN_OPERATOR;
        for (size_t i = first; i < end; i++)
            if (!passes_call_on(&frames[i], has_operator))
                g_ptr_array_add(left, (void *)&frames[i]);
    }
    if (depth && !left->len)
        g_ptr_array_add(left, (void *)&frames[depth - 1]);
}

void collapse_library_frames(const struct shown_frame *all, size_t depth, GPtrArray *kept)
{
    g_autoptr(GPtrArray) left = g_ptr_array_sized_new(depth);

    drop_passing_frames(all, depth, left);

    const struct shown_frame *const *frames = (const struct shown_frame *const *)left->pdata;
    for (guint first = 0, end; first < left->len; first = end) {
        for (end = first + 1; frames[first]->library && end < left->len &&
                              in_one_library(frames[first], frames[end]);)
            end++;

        const struct shown_frame *next = end < left->len ? frames[end] : NULL;
        if (frames[first]->library)
            collapse_stretch(frames + first, end - first,
                             next && (next->kind == SHOWN_PYTHON || next->kind == SHOWN_OPERATOR),
                             kept);
        else if (!is_redundant(frames[first], first ? frames[first - 1] : NULL, next))
            g_ptr_array_add(kept, (void *)frames[first]);
    }
}

GPtrArray *collapsed_frames(struct attribution *attribution, const struct launch_place *place)
{
    const GArray *frames = attribution_frames(attribution, place);
    GPtrArray *kept = g_ptr_array_new();

    collapse_library_frames((const struct shown_frame *)frames->data, frames->len, kept);
    return kept;
}
