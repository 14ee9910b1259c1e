/* The driver, CUPTI, and the tools that compete for them. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands/doctor/doctor.h"
#include "cupti_search/cupti_search.h"

#define CUDA_INJECTION "CUDA_INJECTION64_PATH"
#define NVTX_INJECTION "NVTX_INJECTION64_PATH"

static bool is_off(const struct diagnosis *diagnosis)
{
    return g_str_equal(diagnosis->options->cupti, CUPTI_OFF);
}

/* Only interposition is left, and that sees calls that are linked to a shared runtime. */
static void expect_no_cupti(struct diagnosis *diagnosis, const char *reason)
{
    const struct program *program = diagnosis->program;

    diagnosis_expect(diagnosis, CAPTURE_GPU, NOT_CAPTURED, reason);
    if (program && program->has_runtime)
        diagnosis_expect(diagnosis, CAPTURE_CALLS, NOT_CAPTURED,
                         "only CUPTI can see into a static runtime");
    else
        diagnosis_expect(diagnosis, CAPTURE_CALLS, PARTLY_CAPTURED,
                         "only those linked to a shared libcudart, so none of cuBLAS, cuDNN, NCCL, "
                         "Triton or XLA");
}

static bool names_other_tool(struct diagnosis *diagnosis, const char *variable, const char *effect)
{
    const char *tool = environment_other_tool(environ, variable);
    g_autofree char *remedy = g_strdup_printf("Run without that tool: unset %s", variable);

    if (!tool)
        return false;
    diagnosis_add(diagnosis, "injection", CHECK_PROBLEM, remedy,
                  "%s names %s, which gets %s instead", variable, tool, effect)
        ->path = g_strdup(tool);
    return true;
}

static void check_injection(struct diagnosis *diagnosis)
{
    bool has_cuda = !is_off(diagnosis) && names_other_tool(diagnosis, CUDA_INJECTION, "CUPTI");
    bool has_nvtx = options_need_nvtx(diagnosis->options) &&
                    names_other_tool(diagnosis, NVTX_INJECTION, "the ranges");

    if (has_cuda)
        expect_no_cupti(diagnosis, "another tool has CUPTI");
    if (has_nvtx)
        diagnosis_expect(diagnosis, CAPTURE_RANGES, NOT_CAPTURED, "another tool has NVTX");
    if (!has_cuda && !has_nvtx)
        diagnosis_add(diagnosis, "injection", CHECK_OK, NULL, "No other tool is in the way");
    unsetenv(CUDA_INJECTION); /* or the driver would load it into us */
}

/* Returns a CUresult. */
static int count_gpus(void *driver, int *count)
{
    int (*initialise)(unsigned) = dlsym(driver, "cuInit");
    int (*get_count)(int *) = dlsym(driver, "cuDeviceGetCount");
    int result = initialise && get_count ? initialise(0) : -1;

    return result ? result : get_count(count);
}

static struct check *describe_driver(struct diagnosis *diagnosis, void *driver, const char *version)
{
    const char *path = library_path(driver);
    int gpus = 0, result = count_gpus(driver, &gpus);

    if (gpus > 0)
        return diagnosis_add(diagnosis, "driver", CHECK_OK, NULL, "CUDA %s with %d GPU%s, from %s",
                             version, gpus, gpus == 1 ? "" : "s", path);
    expect_no_cupti(diagnosis, "the driver has no GPU to use");
    return diagnosis_add(diagnosis, "driver", CHECK_PROBLEM,
                         "See that nvidia-smi works, that CUDA_VISIBLE_DEVICES hides nothing, and "
                         "that no stubs directory is on LD_LIBRARY_PATH.",
                         "%s finds no usable GPU (CUDA error %d)", path, result);
}

/* Returns its version, or 0. */
static int check_driver(struct diagnosis *diagnosis)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);

    if (!driver) {
        diagnosis_add(diagnosis, "driver", CHECK_PROBLEM,
                      "Record on a machine where nvidia-smi works; give a container --gpus all. "
                      "Traces can be read anywhere.",
                      "There is no NVIDIA driver: %s", dlerror());
        expect_no_cupti(diagnosis, "there is no driver");
        return 0;
    }

    int version = driver_version_of(driver);
    char *text = g_strdup_printf("%d.%d", version / 1000, version % 1000 / 10);
    struct check *check = describe_driver(diagnosis, driver, text);
    check->path = g_strdup(library_path(driver));
    check->version = text;
    return version;
}

/* The library of this name that the program links or, failing that, would import. */
static char *expected_library(const struct program *program, const char *name)
{
    const char *linked = program_links(program, name);
    g_autofree char *in_wheel = g_strconcat("nvidia/*/lib/", name, NULL);

    return linked ? g_strdup(g_hash_table_lookup(program->libraries, linked))
                  : program_package(program, in_wheel);
}

static void *find_cupti(const struct diagnosis *diagnosis, int driver_version, uint32_t *version,
                        char *why_not, size_t size)
{
    const struct program *program = diagnosis->program;
    const char *linked = program ? program_links(program, "libcupti") : NULL;
    g_autoptr(GPtrArray) runtimes = g_ptr_array_new_with_free_func(g_free);
    struct cupti_clues clues = {.chosen = diagnosis->options->cupti,
                                .started_as = program ? program->started_as : NULL,
                                .executable = program ? program->executable : NULL,
                                .environment = environ,
                                .driver_version = driver_version};

    if (linked && !*clues.chosen)
        clues.chosen = g_hash_table_lookup(program->libraries, linked);
    for (int i = 0; program && i < CUDA_MAJORS; i++) {
        g_autofree char *name = g_strdup_printf("libcudart.so.%d", OLDEST_CUDA_MAJOR + i);
        g_ptr_array_add(runtimes, expected_library(program, name));
        clues.runtimes[i] = runtimes->pdata[i];
    }
    return cupti_search(&clues, version, why_not, size);
}

static void report_no_cupti(struct diagnosis *diagnosis, char *why_not)
{
    char *remedy = g_strrstr(why_not, ". ");

    if (remedy)
        *remedy = '\0';
    diagnosis_add(diagnosis, "cupti", CHECK_PROBLEM, remedy ? remedy + 2 : NULL, "%s", why_not);
    expect_no_cupti(diagnosis, "there is no usable libcupti");
}

static void check_cupti(struct diagnosis *diagnosis, int driver_version)
{
    char why_not[2 * PATH_MAX];
    uint32_t version;
    void *library = find_cupti(diagnosis, driver_version, &version, why_not, sizeof why_not);

    if (!library) {
        report_no_cupti(diagnosis, why_not);
        return;
    }

    g_autofree char *path = g_canonicalize_filename(library_path(library), NULL);
    struct check *check =
        diagnosis_add(diagnosis, "cupti", CHECK_OK, NULL, "Version %u of CUDA %d, %s", version,
                      cupti_major(version), path);
    check->path = g_steal_pointer(&path);
    check->version = g_strdup_printf("%u", version);
    if (version == CUPTI_13_0_GA)
        diagnosis_add(
            diagnosis, "cupti-bugs", CHECK_WARNING,
            "Run `pip install 'nvidia-cuda-cupti>=13.0.85'`, or name a later one with --cupti.",
            "This version can crash in a flush. It can also deadlock when paused, so "
            "cutrace leaves it on between windows");
    diagnosis_add(diagnosis, "profilers", CHECK_NOTE,
                  "To leave CUPTI to them, record with --cupti off (CUTRACE_CUPTI=off).",
                  "While cutrace holds CUPTI, torch.profiler and JAX's profiler get no GPU data");
}

void check_cuda(struct diagnosis *diagnosis)
{
    check_injection(diagnosis);

    int driver_version = check_driver(diagnosis);
    if (!is_off(diagnosis)) {
        check_cupti(diagnosis, driver_version);
        return;
    }
    diagnosis_add(diagnosis, "cupti", CHECK_NOTE, "For GPU times, record without --cupti off.",
                  "It is turned off, and so left to torch.profiler, JAX's profiler or Nsight");
    expect_no_cupti(diagnosis, "CUPTI is turned off");
}
