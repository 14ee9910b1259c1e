#include "analysis/host/cause.h"

#include <fnmatch.h>

const char DETAIL_WORKERS[] = "waiting for workers",
           DETAIL_NO_WORKERS[] = "loading without workers",
           DETAIL_STARTING_WORKERS[] = "starting or stopping workers";

/* Python's files by a part of their path, and functions by their last name. Of the rows that match
 * a stack the first gives the detail, and the outermost frame that matches gives the line. */
static const struct known_code {
    const char *file, *function;
    enum host_cause cause;
    const char *detail;
} known_code[] = {
    {"triton/runtime/autotuner.py", "_bench", CAUSE_COMPILATION, "Triton's autotuning"},
    {"torch/_dynamo/convert_frame.py", NULL, CAUSE_COMPILATION, "torch.compile"},
    {"torch/_inductor/compile_fx.py", "compile_fx_inner", CAUSE_COMPILATION, "torch.compile"},
    {"triton_heuristics.py", "autotune_to_one_config", CAUSE_COMPILATION, "Inductor's autotuning"},
    {"triton/compiler/compiler.py", "compile", CAUSE_COMPILATION, "Triton"},
    {"torch/cuda/_utils.py", "_nvrtc_compile", CAUSE_COMPILATION, "NVRTC"},
    {"cupy/cuda/compiler.py", NULL, CAUSE_COMPILATION, "NVRTC"},
    {"numba/core/compiler.py", NULL, CAUSE_COMPILATION, "Numba"},

    {"torch/utils/data/dataloader.py", "_get_data", CAUSE_DATA_LOADING, DETAIL_WORKERS},
    {"torch/utils/data/_utils/fetch.py", NULL, CAUSE_DATA_LOADING, DETAIL_NO_WORKERS},
    {"torch/utils/data/dataloader.py", "_get_iterator", CAUSE_DATA_LOADING,
     DETAIL_STARTING_WORKERS},
    {"torch/utils/data/dataloader.py", "_shutdown_workers", CAUSE_DATA_LOADING,
     DETAIL_STARTING_WORKERS},
    {"torch/utils/data/dataloader.py", NULL, CAUSE_DATA_LOADING, NULL},
    {"torchdata/stateful_dataloader/", NULL, CAUSE_DATA_LOADING, NULL},
    {"nvidia/dali/plugin/", NULL, CAUSE_DATA_LOADING, NULL},

    {"importlib._bootstrap", NULL, CAUSE_IMPORT, NULL},

    /* Writing to the page cache does not block, and takes the thread's time all the same. */
    {"torch/serialization.py", NULL, CAUSE_IO, "torch.save or torch.load"},
    {"torch/distributed/checkpoint/", NULL, CAUSE_IO, "a distributed checkpoint"},
    {"safetensors/torch.py", NULL, CAUSE_IO, "safetensors"},
    {"logging/__init__.py", NULL, CAUSE_IO, "logging"},
};

static bool is_known_as(const struct known_code *known, const char *file, const char *function)
{
    const char *dot = strrchr(function, '.');

    /* A file that is being imported is not being used. */
    return strstr(file, known->file) && !g_str_equal(function, "<module>") &&
           (!known->function || g_str_equal(dot ? dot + 1 : function, known->function));
}

static struct host_activity activity_of_stack(const struct run *run, stack_id whole)
{
    const struct known_code *best = known_code + G_N_ELEMENTS(known_code);
    struct host_activity activity = {.cause = CAUSE_CODE, whole};

    for (stack_id stack = whole; stack; stack = catalog_stack(run->catalog, stack)->caller) {
        const struct frame_row *frame =
            catalog_frame(run->catalog, catalog_stack(run->catalog, stack)->frame);
        const char *file = run_text(run, frame->file), *function = run_text(run, frame->function);

        for (const struct known_code *known = known_code;
             known < known_code + G_N_ELEMENTS(known_code); known++) {
            if ((known > best && known->cause != best->cause) ||
                !is_known_as(known, file, function))
                continue;
            best = MIN(best, known);
            activity = (struct host_activity){best->cause, stack, best->detail};
        }
    }
    return activity;
}

struct host_activity activity_of_sample(const struct run *run, const struct sample_row *sample)
{
    if (sample->state == SAMPLE_IN_CUDA)
        return (struct host_activity){.cause = CAUSE_CUDA};

    stack_id stack = catalog_site(run->catalog, sample->site)->stack;
    stack_id holder = catalog_site(run->catalog, sample->holder_site)->stack;
    struct host_activity activity = activity_of_stack(run, stack);

    if (activity.cause == CAUSE_COMPILATION)
        return activity;
    if (sample->is_collecting)
        return (struct host_activity){.cause = CAUSE_GC, holder ?: stack};
    if (sample->state == SAMPLE_GIL)
        return (struct host_activity){.cause = CAUSE_GIL, holder};
    if (activity.cause == CAUSE_CODE && sample->state >= SAMPLE_SLEEP &&
        sample->state <= SAMPLE_CHILD)
        return (struct host_activity){.cause = CAUSE_IO, stack, host_state_text(sample->state)};
    return activity;
}

struct host_activity activity_of_range(const char *name)
{
    static const struct {
        const char *glob;
        struct host_activity activity;
    } known[] = {
        {"enumerate(DataLoader)#_Multi*", {.cause = CAUSE_DATA_LOADING, .detail = DETAIL_WORKERS}},
        {"enumerate(DataLoader)#_Single*",
         {.cause = CAUSE_DATA_LOADING, .detail = DETAIL_NO_WORKERS}},
        {"enumerate(DataLoader)*", {.cause = CAUSE_DATA_LOADING}},
        {"*CompileProgram*", {.cause = CAUSE_COMPILATION, .detail = "NVRTC"}},
        {"* (dynamo_timed)", {.cause = CAUSE_COMPILATION, .detail = "torch.compile"}},
        {"Python GC", {.cause = CAUSE_GC}},
        {"<built-in function collect>", {.cause = CAUSE_GC}},
        {"<built-in function sleep>", {.cause = CAUSE_IO, .detail = "sleeping"}},
        {"<built-in function fsync>", {.cause = CAUSE_IO, .detail = "waiting for a file or pipe"}},
    };
    const char *function = strstr(name, "): "); /* "torch/serialization.py(850): save" */

    for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
        if (!fnmatch(known[i].glob, name, 0))
            return known[i].activity;
    for (size_t i = 0; function && i < G_N_ELEMENTS(known_code); i++)
        if (is_known_as(&known_code[i], name, function + strlen("): ")))
            return (struct host_activity){known_code[i].cause, .detail = known_code[i].detail};
    return (struct host_activity){.cause = CAUSE_CODE};
}

static const struct {
    const char *name, *text;
} causes[HOST_CAUSES] = {
    [CAUSE_CODE] = {"starvation", "host code"},
    [CAUSE_IMPORT] = {"import", "imports"},
    [CAUSE_CUDA] = {"cuda", "CUDA calls"},
    [CAUSE_DATA_LOADING] = {"data-loading", "data loading"},
    [CAUSE_GC] = {"gc-pause", "garbage collection"},
    [CAUSE_GIL] = {"gil-contention", "waiting for the GIL"},
    [CAUSE_COMPILATION] = {"compilation", "compilation"},
    [CAUSE_IO] = {"blocking-io", "I/O or sleep"},
    [CAUSE_CPU] = {"cpu-starved", "waiting for a core"},
};

const char *host_cause_name(enum host_cause cause)
{
    return causes[cause].name;
}

const char *host_cause_text(enum host_cause cause)
{
    return causes[cause].text;
}

const char *host_state_text(int64_t state)
{
    static const char *const texts[] = {
        [SAMPLE_RUNNING] = "running",
        [SAMPLE_IN_CUDA] = "in a CUDA call",
        [SAMPLE_GIL] = "waiting for the GIL",
        [SAMPLE_LOCK] = "waiting on a lock",
        [SAMPLE_SLEEP] = "sleeping",
        [SAMPLE_FILE] = "waiting for a file or pipe",
        [SAMPLE_SOCKET] = "waiting for a socket or pipe",
        [SAMPLE_PAGE_FAULT] = "waiting for a page of memory",
        [SAMPLE_CHILD] = "waiting for a child process",
        [SAMPLE_BLOCKED] = "blocked",
    };

    return texts[CLAMP(state, SAMPLE_RUNNING, SAMPLE_BLOCKED)];
}

const char *sample_row_text(const struct sample_row *sample)
{
    return sample->is_collecting && sample->state != SAMPLE_GIL ? "collecting garbage"
                                                                : host_state_text(sample->state);
}
