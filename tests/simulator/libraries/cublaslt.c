/* cuBLASLt: descriptors, and how long a matrix product takes. */
#include "cublaslt.h"

#include <glib.h>
#include <string.h>

#define UNUSED G_GNUC_UNUSED

enum {
    TILE = 128,
    FLOOR_NS = 3000,
    PERCENT_OF_PEAK = 70,
    MEMORY_BYTES_PER_NS = 3350
};

/* An H100 SXM's dense peaks. */
static const struct element {
    cudaDataType type;
    const char *name;
    int bytes, peak_teraflops;
} elements[] = {
    {CUDA_R_32F, "f32", 4, 67},        {CUDA_R_64F, "f64", 8, 67},
    {CUDA_R_16F, "f16", 2, 989},       {CUDA_R_16BF, "bf16", 2, 989},
    {CUDA_R_8F_E4M3, "e4m3", 1, 1979}, {CUDA_R_8F_E5M2, "e5m2", 1, 1979},
    {CUDA_R_8I, "i8", 1, 1979},
};
static const struct element tf32 = {CUDA_R_32F, "tf32", 4, 494};

static const struct element *element_of(int64_t type, int64_t compute_type)
{
    if (type == CUDA_R_32F && compute_type == COMPUTE_32F_FAST_TF32)
        return &tf32;
    for (size_t i = 0; i < G_N_ELEMENTS(elements); i++) {
        if (elements[i].type == type)
            return &elements[i];
    }
    sim_unsimulated(g_strdup_printf("a matrix product of cudaDataType %d", (int)type));
}

/* Arithmetic or memory traffic, whichever takes longer. */
static uint64_t duration_of(const struct element *element, double m, double n, double k,
                            double batch)
{
    double flop_per_ns = element->peak_teraflops * 1e3 * PERCENT_OF_PEAK / 100;
    double arithmetic = 2 * m * n * k / flop_per_ns;
    double traffic = (m * k + k * n + m * n) * element->bytes / MEMORY_BYTES_PER_NS;
    return FLOOR_NS + (uint64_t)(batch * MAX(arithmetic, traffic));
}

enum blas_status cublasLtMatmul(void *handle, const struct descriptor *matmul,
                                const void *alpha UNUSED, const void *a UNUSED,
                                const struct descriptor *a_layout, const void *b UNUSED,
                                const struct descriptor *b_layout, const void *beta UNUSED,
                                const void *c UNUSED, const struct descriptor *c_layout UNUSED,
                                void *d UNUSED, const struct descriptor *d_layout,
                                const void *algorithm UNUSED, void *workspace UNUSED,
                                size_t workspace_size UNUSED, CUstream stream)
{
    if (!handle)
        return BLAS_NOT_INITIALIZED;
    if (!matmul || !a_layout || !b_layout || !d_layout)
        return BLAS_INVALID_VALUE;
    bool transpose_a = matmul->values[MATMUL_TRANSPOSE_A];
    bool transpose_b = matmul->values[MATMUL_TRANSPOSE_B];
    int64_t m = d_layout->values[LAYOUT_ROWS], n = d_layout->values[LAYOUT_COLUMNS];
    int64_t k = a_layout->values[transpose_a ? LAYOUT_ROWS : LAYOUT_COLUMNS];
    int64_t batch = d_layout->values[LAYOUT_BATCH_COUNT];
    if (m < 0 || n < 0 || k != b_layout->values[transpose_b ? LAYOUT_COLUMNS : LAYOUT_ROWS])
        return BLAS_INVALID_VALUE;
    if (!m || !n || !batch)
        return BLAS_SUCCESS;

    const struct element *element =
        element_of(a_layout->values[LAYOUT_TYPE], matmul->values[MATMUL_COMPUTE_TYPE]);
    char kernel[64];
    snprintf(kernel, sizeof kernel, "sm90_xmma_gemm_%s_%c%c_simulated", element->name,
             transpose_a ? 't' : 'n', transpose_b ? 't' : 'n');
    struct sim_timing timing = {
        .duration = duration_of(element, (double)m, (double)n, (double)k, (double)batch)};
    uint64_t tiles = (m + TILE - 1) / TILE * ((n + TILE - 1) / TILE) * batch;
    return library_launch(kernel, tiles, stream, &timing) ? BLAS_EXECUTION_FAILED : BLAS_SUCCESS;
}

struct heuristic {
    uint64_t algorithm[8];
    size_t workspace_size;
    enum blas_status status;
    float waves;
    int reserved[4];
};

EXPORT enum blas_status
cublasLtMatmulAlgoGetHeuristic(void *handle UNUSED, const struct descriptor *matmul UNUSED,
                               const struct descriptor *a UNUSED, const struct descriptor *b UNUSED,
                               const struct descriptor *c UNUSED, const struct descriptor *d UNUSED,
                               const struct descriptor *preference UNUSED, int wanted,
                               struct heuristic *results, int *found)
{
    if (wanted < 1)
        return BLAS_INVALID_VALUE;
    *results = (struct heuristic){.waves = 1};
    *found = 1;
    return BLAS_SUCCESS;
}

static enum blas_status create(struct descriptor **descriptor, struct descriptor model)
{
    *descriptor = g_memdup2(&model, sizeof model);
    return BLAS_SUCCESS;
}

static enum blas_status set_attribute(struct descriptor *descriptor, unsigned attribute,
                                      const void *value, size_t size)
{
    if (!descriptor || attribute >= MAX_ATTRIBUTES || !value || size > sizeof(int64_t) ||
        (descriptor->sizes[attribute] && size != descriptor->sizes[attribute]))
        return BLAS_INVALID_VALUE;
    int64_t widened = 0;
    memcpy(&widened, value, size);
    descriptor_set(descriptor, (int)attribute, widened, size);
    return BLAS_SUCCESS;
}

/* Like NVIDIA's, it refuses a buffer that is too large. A size of 0 asks for the right one. */
static enum blas_status get_attribute(const struct descriptor *descriptor, unsigned attribute,
                                      void *value, size_t size, size_t *written)
{
    if (!descriptor || attribute >= MAX_ATTRIBUTES)
        return BLAS_INVALID_VALUE;
    if (!descriptor->sizes[attribute])
        sim_unsimulated(g_strdup_printf("the default of cuBLASLt's attribute %u", attribute));
    if (size ? !value || size != descriptor->sizes[attribute] : !written)
        return BLAS_INVALID_VALUE;
    if (size)
        memcpy(value, &descriptor->values[attribute], size);
    if (written)
        *written = descriptor->sizes[attribute];
    return BLAS_SUCCESS;
}

#define DESCRIPTOR_CALLS(kind)                                                                    \
    EXPORT enum blas_status kind##SetAttribute(struct descriptor *descriptor, unsigned attribute, \
                                               const void *value, size_t size)                    \
    {                                                                                             \
        return set_attribute(descriptor, attribute, value, size);                                 \
    }                                                                                             \
    EXPORT enum blas_status kind##GetAttribute(const struct descriptor *descriptor,               \
                                               unsigned attribute, void *value, size_t size,      \
                                               size_t *written)                                   \
    {                                                                                             \
        return get_attribute(descriptor, attribute, value, size, written);                        \
    }                                                                                             \
    EXPORT enum blas_status kind##Destroy(struct descriptor *descriptor)                          \
    {                                                                                             \
        g_free(descriptor);                                                                       \
        return BLAS_SUCCESS;                                                                      \
    }

DESCRIPTOR_CALLS(cublasLtMatrixLayout)
DESCRIPTOR_CALLS(cublasLtMatmulDesc)
DESCRIPTOR_CALLS(cublasLtMatmulPreference)

EXPORT enum blas_status cublasLtMatrixLayoutCreate(struct descriptor **layout, cudaDataType type,
                                                   int64_t rows, int64_t columns, int64_t leading)
{
    return create(layout, layout_of(type, rows, columns, leading, 1));
}

EXPORT enum blas_status cublasLtMatmulDescCreate(struct descriptor **matmul, int compute_type,
                                                 cudaDataType scale_type)
{
    return create(matmul, matmul_of(compute_type, scale_type, 0, 0));
}

EXPORT enum blas_status cublasLtMatmulPreferenceCreate(struct descriptor **preference)
{
    return create(preference, (struct descriptor){0});
}

EXPORT enum blas_status cublasLtCreate(void **handle)
{
    *handle = library_driver() ? g_malloc(1) : NULL;
    return *handle ? BLAS_SUCCESS : BLAS_NOT_INITIALIZED;
}

EXPORT enum blas_status cublasLtDestroy(void *handle)
{
    g_free(handle);
    return BLAS_SUCCESS;
}

EXPORT size_t cublasLtGetVersion(void)
{
    return SIM_CUDA_MAJOR == 12 ? 120800 : 130100;
}
