/* Modules, launches, and how long a kernel takes. No device code is read or run. */
#include "driver.h"

#include <string.h>

enum {
    MAX_BLOCK_THREADS = 1024,
    JITTER_PER_MILLE = 40,
    LAUNCH_COST_NS = 4000
};

/* Kernels are told apart by a word in their names. The last row takes the rest. */
static const struct {
    const char *word;
    uint64_t floor_ns, ps_per_thread;
} models[] = {
    {"gemm", 20000, 400}, {"matmul", 20000, 400}, {"conv", 20000, 300}, {"softmax", 3000, 60},
    {"norm", 3000, 40},   {"reduce", 3000, 40},   {"adam", 2000, 30},   {"", 1200, 9},
};

static __thread const struct sim_timing *library_timing;

void set_timing(const struct sim_timing *timing)
{
    library_timing = timing;
}

/* What CUDA_SIM_KERNEL_NS, a list of WORD=NS and WORD=never, asks for this kernel; or 0. */
static uint64_t requested_duration(const char *name)
{
    const char *setting = getenv("CUDA_SIM_KERNEL_NS");
    g_auto(GStrv) entries = g_strsplit(setting ? setting : "", ",", 0);
    for (char **entry = entries; *entry; entry++) {
        g_auto(GStrv) parts = g_strsplit(*entry, "=", 2);
        guint64 ns = NEVER;
        sim_require(g_strv_length(parts) == 2 &&
                        (g_str_equal(parts[1], "never") ||
                         g_ascii_string_to_unsigned(parts[1], 10, 1, NEVER, &ns, NULL)),
                    "CUDA_SIM_KERNEL_NS is a list of WORD=NANOSECONDS or WORD=never");
        if (strstr(name, parts[0]))
            return ns;
    }
    return 0;
}

static CUfunction function_new(const char *name)
{
    size_t row = 0;
    while (!strcasestr(name, models[row].word))
        row++;

    CUfunction function = g_new0(struct CUfunc_st, 1);
    function->name = g_strdup(name);
    function->hash = g_str_hash(name);
    function->static_shared = function->hash % 3 * 1024;
    function->registers = 16 + function->hash % 7 * 8;
    function->floor_ns = models[row].floor_ns;
    function->ps_per_thread = models[row].ps_per_thread * (75 + function->hash % 50) / 100;
    function->fixed_ns = requested_duration(name);
    function->spins = strstr(name, "spin_ns");
    return function;
}

CUfunction function_named(const char *name)
{
    static GHashTable *functions;
    LOCK_MACHINE();
    if (!functions)
        functions = g_hash_table_new(g_str_hash, g_str_equal);

    CUfunction function = g_hash_table_lookup(functions, name);
    if (!function) {
        function = function_new(name);
        g_hash_table_insert(functions, function->name, function);
    }
    return function;
}

/* Jitter depends only on the seed, the kernel and how often it has run. It never lengthens a
 * kernel, so a graph's schedule holds on every replay. */
uint64_t jittered_duration(const struct work *work)
{
    static uint64_t seed = NEVER;
    if (!work->function || work->exact)
        return work->duration;
    if (seed == NEVER)
        seed = sim_setting("CUDA_SIM_SEED", 0);

    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    uint64_t noise = ((seed << 32) + work->function->hash + work->function->runs++) * golden_ratio;
    noise = (noise ^ noise >> 32) * golden_ratio >> 32;
    return work->duration - noise % (work->duration * JITTER_PER_MILLE / 1000 + 1);
}

static uint64_t volume(const uint32_t size[3])
{
    return (uint64_t)size[0] * size[1] * size[2];
}

static void choose_duration(struct work *work, void **arguments)
{
    CUfunction function = work->function;
    const struct sim_kernel *kernel = &work->operation.kernel;
    uint64_t threads = volume(kernel->grid) * volume(kernel->block);

    work->exact = true;
    if (function->fixed_ns) {
        work->duration = function->fixed_ns;
    } else if (function->spins && arguments) {
        work->duration = MAX(*(const uint64_t *)arguments[0], 1);
    } else if (library_timing) {
        work->duration = library_timing->duration;
        work->exact = library_timing->wait_for_peers; /* all ranks end together */
    } else {
        work->duration = function->floor_ns + threads * function->ps_per_thread / 1000;
        work->exact = false;
    }
}

static CUresult launch(CUfunction function, const CUlaunchConfig *config, void **arguments,
                       bool cooperative)
{
    if (!function)
        return CUDA_ERROR_INVALID_HANDLE;
    struct sim_kernel kernel = {
        .name = function->name,
        .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
        .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
        .static_shared = function->static_shared,
        .dynamic_shared = config->sharedMemBytes,
        .registers = function->registers,
        .cooperative = cooperative,
    };
    if (!volume(kernel.grid) || !volume(kernel.block) || volume(kernel.block) > MAX_BLOCK_THREADS)
        return CUDA_ERROR_INVALID_VALUE;

    struct work work = {
        .operation = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .kernel = kernel},
        .function = function,
    };
    choose_duration(&work, arguments);
    host_cost(LAUNCH_COST_NS);
    if (library_timing)
        work.timing = *library_timing;
    if (!work.timing.wait_for_peers)
        forget_contents();
    return stream_submit(config->hStream, &work, false);
}

DRIVER_LAUNCH_CALL(cuLaunchKernel,
                   (CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                    unsigned by, unsigned bz, unsigned shared, CUstream stream, void **arguments,
                    void **extra),
                   (function, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra))
{
    (void)extra;
    CUlaunchConfig config = {gx, gy, gz, bx, by, bz, shared, stream, NULL, 0};
    return launch(function, &config, arguments, false);
}

DRIVER_LAUNCH_CALL(cuLaunchCooperativeKernel,
                   (CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                    unsigned by, unsigned bz, unsigned shared, CUstream stream, void **arguments),
                   (function, gx, gy, gz, bx, by, bz, shared, stream, arguments))
{
    CUlaunchConfig config = {gx, gy, gz, bx, by, bz, shared, stream, NULL, 0};
    return launch(function, &config, arguments, true);
}

DRIVER_LAUNCH_CALL(cuLaunchKernelEx,
                   (const CUlaunchConfig *config, CUfunction function, void **arguments,
                    void **extra),
                   (config, function, arguments, extra))
{
    (void)extra;
    return config ? launch(function, config, arguments, false) : CUDA_ERROR_INVALID_VALUE;
}

static CUresult load_module(CUmodule *module, const void *source)
{
    if (!source)
        return CUDA_ERROR_INVALID_VALUE;
    if (!current_context())
        return CUDA_ERROR_INVALID_CONTEXT;
    host_cost(300000);
    LOCK_MACHINE();
    *module = handle_new(MODULE, 1);
    return CUDA_SUCCESS;
}

static bool is_module(CUmodule module)
{
    LOCK_MACHINE();
    return handle_is(module, MODULE);
}

DRIVER_CALL(cuModuleLoad, (CUmodule * module, const char *path), (module, path))
{
    return load_module(module, path);
}

DRIVER_CALL(cuModuleLoadData, (CUmodule * module, const void *image), (module, image))
{
    return load_module(module, image);
}

DRIVER_CALL(cuModuleLoadDataEx,
            (CUmodule * module, const void *image, unsigned count, CUjit_option *options,
             void **values),
            (module, image, count, options, values))
{
    (void)count, (void)options, (void)values;
    return load_module(module, image);
}

DRIVER_CALL(cuModuleUnload, (CUmodule module), (module))
{
    LOCK_MACHINE();
    return handle_free(module, MODULE) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

/* Every module has a kernel of every name. */
DRIVER_CALL(cuModuleGetFunction, (CUfunction * function, CUmodule module, const char *name),
            (function, module, name))
{
    if (!is_module(module))
        return CUDA_ERROR_INVALID_HANDLE;
    *function = function_named(name);
    return CUDA_SUCCESS;
}
