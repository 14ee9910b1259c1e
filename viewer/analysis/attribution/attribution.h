/* From a site to the code behind it: the frames to show, and the user's own line.
 *
 * For one thread at a time: sum by site in the scan, and ask afterwards. Texts last as long as the
 * attribution and its run. They may hold anything; output/ makes them safe. Commands get one from
 * input_attribution(), in cli/input.h. */
#pragma once

#include "run/run.h"

enum shown_kind {
    SHOWN_RANGE,
    SHOWN_OPERATOR, /* PyTorch's, or one of its autograd nodes */
    SHOWN_PYTHON,
    SHOWN_NATIVE,
    SHOWN_NOTE, /* no code, but a remark in brackets: "[stack cut]", "[captured at]" */
    SHOWN_CALL, /* these three end a flame graph's stack; no site has them */
    SHOWN_KERNEL,
    SHOWN_COPY, /* or memset */
    SHOWN_KINDS
};

/* Whose frame it is. */
enum shown_origin {
    ORIGIN_OWN,
    ORIGIN_WAITER,  /* inferred: the thread that waited for this one */
    ORIGIN_FORWARD, /* inferred: the forward operator whose gradient this computes */
    ORIGIN_CAPTURE, /* the stack that captured a graph's node */
};

/* How much a library's frame tells the reader of a stack. */
enum prominence {
    PROMINENCE_PUBLIC,
    PROMINENCE_PRIVATE,  /* nameless, or named as an internal function is */
    PROMINENCE_PASSING,  /* only passes a call on */
    PROMINENCE_LANDMARK, /* a model's layer, or the step of a trainer or optimiser */
};

/* How PyTorch's profiler begins the Python frames that stand for a model's layers. */
#define LAYER_PREFIX "nn.Module: "

/* How it begins the range around each autograd node and the engine's work for it. */
#define ENGINE_PREFIX "autograd::engine::evaluate_function: "

/* The note between a forward operator and its backward pass, where no thread is borrowed. */
#define BACKWARD_NOTE "[backward pass]"

struct shown_frame {
    enum shown_kind kind;
    enum shown_origin origin;
    const char *name;    /* demangled in full; "libfoo.so+0x1a2b" if stripped; never NULL */
    const char *file;    /* NULL if unknown */
    int64_t line;        /* 0 if unknown */
    const char *module;  /* the path of a native frame's binary, or NULL */
    const char *library; /* "torch", "libcublas"; NULL for the user's code, and for what is none */
    enum prominence prominence;
    bool inlined;
    bool from_native; /* an operator that native frames name, and so may have no range */
};

static inline struct shown_frame *shown_frame_at(const GArray *frames, size_t index)
{
    return &g_array_index(frames, struct shown_frame, index);
}

static inline bool shown_is_code(const struct shown_frame *frame)
{
    return frame->kind == SHOWN_PYTHON || frame->kind == SHOWN_NATIVE;
}

static inline bool shown_is_user_code(const struct shown_frame *frame)
{
    return shown_is_code(frame) && !frame->library;
}

/* Where something was done. Only `site` is needed. */
struct launch_place {
    site_id site;
    site_id capture_site;
    const char *kernel; /* demangled; tells nvcc's host stub from the user's code without DWARF */
};

static inline struct launch_place launch_place_of_call(const struct run *run,
                                                       const struct call_row *call)
{
    return (struct launch_place){call->site, .kernel = names_demangled(run->names, call->kernel)};
}

struct user_line {
    /* "model.py:42 in forward". Equal texts have one address, so they serve as keys. */
    const char *text;
    const char *brief; /* "model.py:42"; the function, operator or range if there is no line */

    /* The innermost frame of user code. Where there is none, and shown_is_user_code() is false, it
     * is the innermost operator, or else range, or else library frame. */
    struct shown_frame frame;
    bool inferred; /* found through the waiting thread or the forward operator */
};

/* Whether it is blamed for work of the backward pass, as the line that made the autograd node. */
static inline bool user_line_is_backward(const struct user_line *line)
{
    return line->frame.origin == ORIGIN_FORWARD;
}

struct attribution;

/* `user_code` is NULL for the default, or patterns that end with NULL: see library.h.
 */
struct attribution *attribution_new(const struct run *run, char *const *user_code);
void attribution_free(struct attribution *attribution);
typedef struct attribution Attribution;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Attribution, attribution_free)

/* All that leads to a call, as struct shown_frame, outermost first: ranges, then Python and native
 * frames with inlined functions spelled out, and each operator below the code that called it. Notes
 * set apart what is borrowed. The CUDA runtime's frames, nvcc's stubs and the C library's start-up
 * are left out. Valid until the next call of any function here. */
const GArray *attribution_frames(struct attribution *attribution, const struct launch_place *place);

/* The line to blame: the site's own, or else its forward operator's, or else its waiter's. NULL if
 * the site has no frame or range at all. Cached, and valid as long as the attribution. */
const struct user_line *attribution_line(struct attribution *attribution, site_id site);

/* The same for GPU work. A graph's node is blamed on the line that captured it, if there is one. */
const struct user_line *attribution_launch_line(struct attribution *attribution,
                                                const struct launch_place *place);

/* The operators around some work, outermost first and ending with NULL: "AddmmBackward0",
 * "aten::mm". Those of a graph's node are the ones that captured it. Equal names have one address,
 * which is that of their ranges' name.
 * Cached, and valid as long as the attribution. */
const char *const *attribution_operators(struct attribution *attribution,
                                         const struct launch_place *place);

/* The innermost of those; NULL if there is none. */
const char *attribution_operator(struct attribution *attribution, const struct launch_place *place);

/* The innermost range around a site, or else around its waiter, that is no operator; or NULL. */
const char *attribution_range(struct attribution *attribution, site_id site);

/* A frame in a few words: its function without parameters and, if `with_line`, "(model.py:42)". */
char *shown_frame_label(const struct shown_frame *frame, bool with_line);

/* The innermost line of the user's code in a stack, or NULL. */
const struct user_line *attribution_stack_line(struct attribution *attribution, stack_id stack);
