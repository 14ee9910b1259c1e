#include "commands/flame/flame_collapse.h"

#include <string.h>

static bool is_telling(const struct shown_frame *frame)
{
    static const char *const decorators[] = {"decorate_context",
                                             "decorate_fwd",
                                             "decorate_bwd",
                                             "decorate_autocast",
                                             "inner",
                                             "wrapped",
                                             "wrapper",
                                             NULL};

    if (frame->kind == SHOWN_NATIVE)
        return !strstr(frame->name, "+0x");
    return frame->name[0] != '_' && frame->name[0] != '<' &&
           !g_strv_contains(decorators, frame->name);
}

static bool in_one_library(const struct shown_frame *a, const struct shown_frame *b)
{
    return a->kind == b->kind && a->origin == b->origin && a->library == b->library;
}

static void collapse_stretch(const struct shown_frame *first, const struct shown_frame *end,
                             bool is_midway, GPtrArray *kept)
{
    const struct shown_frame *telling = NULL;
    guint before = kept->len;

    for (const struct shown_frame *frame = first; frame < end; frame++) {
        if (g_str_has_prefix(frame->name, LAYER_PREFIX))
            g_ptr_array_add(kept, (void *)frame);
        else if (!telling && is_telling(frame))
            telling = frame;
    }
    /* What only passes a call on, as Module.__call__ does, goes altogether. */
    if (kept->len == before && (telling || !is_midway))
        g_ptr_array_add(kept, (void *)(telling ? telling : first));
}

/* GCC splits a function in two and inlines one half into the other, which then seems to call
 * itself. And a forward operator is there to be recognised: the operators within it add nothing. */
static bool is_redundant(const struct shown_frame *frame, const struct shown_frame *first,
                         const struct shown_frame *end)
{
    if (frame->kind == SHOWN_NATIVE)
        return frame + 1 < end && frame[1].inlined && frame[1].name == frame->name;
    return frame->kind == SHOWN_OPERATOR && frame->origin == ORIGIN_FORWARD && frame > first &&
           frame[-1].kind == SHOWN_OPERATOR;
}

void collapse_library_frames(const struct shown_frame *frames, size_t depth, GPtrArray *kept)
{
    const struct shown_frame *end = frames + depth;

    for (const struct shown_frame *first = frames, *next; first < end; first = next) {
        next = first + 1;
        if (!first->library) {
            if (!is_redundant(first, frames, end))
                g_ptr_array_add(kept, (void *)first);
            continue;
        }
        while (next < end && in_one_library(first, next))
            next++;

        bool is_midway = next < end && (next->kind == SHOWN_PYTHON || next->kind == SHOWN_OPERATOR);
        collapse_stretch(first, next, is_midway, kept);
    }
}
