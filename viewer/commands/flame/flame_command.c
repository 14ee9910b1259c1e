#include "commands/flame/flame_print.h"

#include <unistd.h>

#include "base/terminal.h"
#include "cli/driver.h"

enum flame_format {
    AS_SVG,
    AS_FOLDED,
    AS_TREE
};

enum weight_choice {
    BY_GPU,
    BY_CPU,
    BY_COUNT,
    BY_MEMORY,
    BY_IDLE,
    BY_CRITICAL,
    BY_DEFAULT
};

static const char *const formats[] = {"svg", "folded", "tree", NULL};
static const char *const weights[] = {"gpu", "cpu", "count", "memory", "idle", "critical", NULL};

static char *format_name, *weight_name;
static gboolean inverted, no_lines, all_frames;
static int chosen_format, chosen_weight;

static const GOptionEntry entries[] = {
    {"weight", 0, 0, G_OPTION_ARG_STRING, &weight_name,
     "gpu: time on the GPU (the default); cpu: time in CUDA calls; count: how many kernels, copies "
     "and memsets; memory: bytes held at the GPU's peak; idle: what the host did while the GPU "
     "starved; critical: time that the steps waited for it",
     "WEIGHT"},
    {"format", 0, 0, G_OPTION_ARG_STRING, &format_name,
     "svg, folded or tree (default: by the file's name; tree on a terminal, folded into a pipe)",
     "FORMAT"},
    {"inverted", 0, 0, G_OPTION_ARG_NONE, &inverted,
     "Start from the kernels, and branch out to their callers", NULL},
    {"no-lines", 0, 0, G_OPTION_ARG_NONE, &no_lines,
     "One frame for each function, not one for each line", NULL},
    {"all-frames", 0, 0, G_OPTION_ARG_NONE, &all_frames,
     "Show every library frame, not only the way into each library", NULL},
    {0},
};
static const struct option_set flame_option_set = {.entries = entries};

/* `cutrace flame > flame.svg` names its file as clearly as -o does. */
static enum flame_format infer_format(const struct outfile *out)
{
    bool is_stdout = out->stream == stdout;
    g_autofree char *path =
        is_stdout ? g_file_read_link("/proc/self/fd/1", NULL) : g_strdup(out->path);
    g_autofree char *name = g_ascii_strdown(path ? path : "", -1);

    if (g_str_has_suffix(name, ".svg"))
        return AS_SVG;
    if (isatty(fileno(out->stream)))
        return AS_TREE;
    if (is_stdout || g_str_has_suffix(name, ".folded") || g_str_has_suffix(name, ".collapsed") ||
        g_str_has_suffix(name, ".txt"))
        return AS_FOLDED;
    return AS_SVG;
}

static enum flame_weight settle_weight(struct run *run, enum weight_choice choice)
{
    if (choice == BY_IDLE && !run->has_gpu_rows)
        run_warn(run, "the run has no GPU times, so it is not known when the GPU starved");
    if (choice == BY_IDLE)
        return FLAME_IDLE;
    if (choice == BY_CRITICAL)
        return FLAME_CRITICAL;
    if (choice == BY_MEMORY)
        return FLAME_MEMORY;
    if (choice == BY_CPU)
        return FLAME_CPU_TIME;
    if (run->has_gpu_rows)
        return choice == BY_COUNT ? FLAME_GPU_COUNT : FLAME_GPU_TIME;
    if (choice == BY_GPU) {
        run_warn(run, "the run has no GPU times, so the graph is empty; try --weight cpu");
        return FLAME_GPU_TIME;
    }
    run_warn(run, "the run has no GPU times, so the weight is %s",
             choice == BY_COUNT ? "the number of CUDA calls"
                                : "CPU time in CUDA calls (--weight cpu)");
    return choice == BY_COUNT ? FLAME_CALL_COUNT : FLAME_CPU_TIME;
}

static void write_as(FILE *stream, enum flame_format format, const struct flame *flame,
                     struct run *run)
{
    g_auto(GStrv) warnings = run_warnings(run);
    g_autofree char *subject = g_strconcat(run->name, run->filtered ? " (filtered)" : "", NULL);

    if (format == AS_SVG)
        flame_write_svg(stream, flame, subject, warnings);
    else if (format == AS_FOLDED)
        flame_write_folded(stream, flame);
    else
        flame_write_tree(stream, flame);
}

static bool check_flame(struct job *job G_GNUC_UNUSED, GError **error)
{
    chosen_format = format_name ? choose("--format", format_name, formats, error) : AS_SVG;
    if (chosen_format < 0)
        return false;
    chosen_weight = weight_name ? choose("--weight", weight_name, weights, error) : BY_DEFAULT;
    return chosen_weight >= 0;
}

static bool write_flame(struct job *job, GError **error)
{
    struct run *run = job->run;
    enum flame_format format =
        format_name ? (enum flame_format)chosen_format : infer_format(job->out);
    struct flame_options options = {
        settle_weight(run, chosen_weight), inverted, no_lines, all_frames,
        .steps = chosen_weight == BY_CRITICAL ? input_measured_steps(job->input) : NULL};
    g_autoptr(Flame) flame = flame_of_run(run, input_attribution(job->input), &options);

    if (run->filtered && !flame_node_at(flame, 0)->total)
        run_warn(run, "the filters leave nothing to show");
    write_as(job->out->stream, format, flame, run);
    if (!job_finish(job, error))
        return false;
    if (format == AS_TREE && !format_name)
        diagnose("for the whole graph, add -o flame.svg and open that in a browser");
    return true;
}

static const struct command flame_command = {
    .name = "flame",
    .summary = "Draw a flame graph, from your own lines down to the kernels",
    .usage = "[OPTION...] [RUN]",
    .description =
        "Charges each kernel, copy and memset to what launched it: NVTX ranges, Python and native "
        "frames, and the CUDA call. The SVG needs only a browser: click to zoom, and press / to "
        "search. Folded stacks are for flamegraph.pl, speedscope and scripts.\n\n"
        "A run without GPU times is weighed by its CUDA calls.",
    .examples =
        {
            {"cutrace flame -o flame.svg", "The newest run here"},
            {"cutrace flame --weight cpu", "Which lines wait for CUDA, in the terminal"},
            {"cutrace flame --inverted --kernel gemm -o gemm.svg", "Who launches these kernels"},
            {"cutrace flame --user-code vllm -o flame.svg", "Every frame of a package you work on"},
        },
    .group = GROUP_ANALYSE,
    .order = 20,
    .options = {&flame_option_set, &step_options, &user_code_options, &output_options,
                &filter_options},
    .check = check_flame,
    .write = write_flame,
};
REGISTER_COMMAND(flame_command);
