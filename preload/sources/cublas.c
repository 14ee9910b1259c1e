/* Wrappers for the matrix products of a shared cuBLAS or cuBLASLt. They only say what the kernels
 * launched inside are for. NVIDIA's headers for these come in a wheel of 400 MB, so the few facts
 * needed are restated from https://docs.nvidia.com/cuda/cublas/. */
#include <library_types.h>

#include "environment.h"
#include "runtime.h"
#include "send.h"

enum {
    STATUS_NOT_INITIALIZED = 1,
    ORDER_ROW = 1,
    ALIGNMENT_BITS = 128,

    COMPUTE_OF_TYPE = 0, /* ours, for the calls that take none */
    COMPUTE_32F = 68,
    COMPUTE_32F_FAST_16F = 74,
    COMPUTE_32F_FAST_TF32 = 77,
    COMPUTE_32F_EMULATED_16BFX9 = 78,

    MATH_TENSOR_OP = 1,
    MATH_TF32 = 3,
    MATH_EMULATED_BF16X9 = 4,
    MATH_MODE_MASK = 0xf,
};

enum attribute {
    LAYOUT_TYPE = 0,
    LAYOUT_ORDER = 1,
    LAYOUT_ROWS = 2,
    LAYOUT_COLUMNS = 3,
    LAYOUT_LEADING = 4,
    LAYOUT_BATCH_COUNT = 5,
    MATMUL_COMPUTE_TYPE = 0,
    MATMUL_TRANSPOSE_A = 3,
    MATMUL_TRANSPOSE_B = 4,
};

enum dimension {
    DIMENSION_M = 1,
    DIMENSION_N = 2,
    DIMENSION_K = 4
};

/* The parameters after the scalar alpha, and their names. Sizes are of type I. */
#define TYPED_PARAMETERS(I) \
    const void *a, I lda, const void *b, I ldb, const void *beta, void *c, I ldc
#define TYPED_ARGUMENTS a, lda, b, ldb, beta, c, ldc
#define BATCHED_PARAMETERS(I) TYPED_PARAMETERS(I), I batch
#define BATCHED_ARGUMENTS TYPED_ARGUMENTS, batch
#define STRIDED_PARAMETERS(I)                                                       \
    const void *a, I lda, int64_t stride_a, const void *b, I ldb, int64_t stride_b, \
        const void *beta, void *c, I ldc, int64_t stride_c, I batch
#define STRIDED_ARGUMENTS a, lda, stride_a, b, ldb, stride_b, beta, c, ldc, stride_c, batch
#define MIXED_PARAMETERS(I)                                                                        \
    const void *a, int a_type, I lda, const void *b, int b_type, I ldb, const void *beta, void *c, \
        int c_type, I ldc
#define MIXED_ARGUMENTS a, a_type, lda, b, b_type, ldb, beta, c, c_type, ldc
#define EX_PARAMETERS(I) MIXED_PARAMETERS(I), int compute, int algorithm
#define EX_ARGUMENTS MIXED_ARGUMENTS, compute, algorithm
#define BATCHED_EX_PARAMETERS(I) MIXED_PARAMETERS(I), I batch, int compute, int algorithm
#define BATCHED_EX_ARGUMENTS MIXED_ARGUMENTS, batch, compute, algorithm
#define STRIDED_EX_PARAMETERS(I)                                                                   \
    const void *a, int a_type, I lda, int64_t stride_a, const void *b, int b_type, I ldb,          \
        int64_t stride_b, const void *beta, void *c, int c_type, I ldc, int64_t stride_c, I batch, \
        int compute, int algorithm
#define STRIDED_EX_ARGUMENTS                                                                   \
    a, a_type, lda, stride_a, b, b_type, ldb, stride_b, beta, c, c_type, ldc, stride_c, batch, \
        compute, algorithm

/* X(name, parameters, batch, input type, output type, compute type). Each has a twin, NAME_64. */
#define TYPED_PRODUCTS(X, gemm, plain, type)                      \
    X(plain, TYPED, 1, type, type, COMPUTE_OF_TYPE)               \
    X(gemm##Batched, BATCHED, batch, type, type, COMPUTE_OF_TYPE) \
    X(gemm##StridedBatched, STRIDED, batch, type, type, COMPUTE_OF_TYPE)
#define PRODUCTS(X)                                                    \
    TYPED_PRODUCTS(X, cublasHgemm, cublasHgemm, CUDA_R_16F)            \
    TYPED_PRODUCTS(X, cublasSgemm, cublasSgemm_v2, CUDA_R_32F)         \
    TYPED_PRODUCTS(X, cublasDgemm, cublasDgemm_v2, CUDA_R_64F)         \
    TYPED_PRODUCTS(X, cublasCgemm, cublasCgemm_v2, CUDA_C_32F)         \
    TYPED_PRODUCTS(X, cublasZgemm, cublasZgemm_v2, CUDA_C_64F)         \
    X(cublasSgemmEx, MIXED, 1, a_type, c_type, COMPUTE_OF_TYPE)        \
    X(cublasCgemmEx, MIXED, 1, a_type, c_type, COMPUTE_OF_TYPE)        \
    X(cublasGemmEx, EX, 1, a_type, c_type, compute)                    \
    X(cublasGemmBatchedEx, BATCHED_EX, batch, a_type, c_type, compute) \
    X(cublasGemmStridedBatchedEx, STRIDED_EX, batch, a_type, c_type, compute)

#define AS_NUMBERS(name, ...) NUMBER_##name, NUMBER_##name##_64,
enum {
    NUMBER_cublasGetMathMode,
    NUMBER_cublasLtMatmul,
    NUMBER_cublasLtMatrixLayoutGetAttribute,
    NUMBER_cublasLtMatmulDescGetAttribute,
    PRODUCTS(AS_NUMBERS) NUMBERS
};
_Static_assert((int)NUMBERS <= (int)RUNTIME_FUNCTIONS, "a library has room for its functions");

#define FUNCTION(library, name) runtime_function_in(library, NUMBER_##name, #name)

/* NULL unless this product is to be recorded. cuBLAS may pass one on to cuBLASLt, and then only the
 * outer call counts. A frame that is not below the open one shows that that was unwound. */
static HOT struct thread *enter_product(const void *frame)
{
    struct thread *thread = thread_enter(NEED_RING);

    if (thread && (!(settings.options.trace & TRACE_CALLS) ||
                   (uintptr_t)frame < (uintptr_t)thread->product_frame)) {
        thread_leave(thread);
        return NULL;
    }
    return thread;
}

/* Leaves the thread. Products are sent outside windows too, since a graph may be capturing them. */
static HOT struct thread *begin_product(struct thread *thread, const struct product_record *product,
                                        const void *frame)
{
    struct product_record *record =
        product ? send_reserve(thread, RECORD_PRODUCT, sizeof *record) : NULL;

    if (record) {
        send_fill(&record->header, product, sizeof *product);
        send_commit(thread, &record->header, 0);
        thread->product_frame = frame;
    }
    thread_leave(thread);
    return record ? thread : NULL;
}

static HOT void end_product(struct thread *thread)
{
    if (!thread || thread->epoch != session->epoch)
        return;
    send_library_end(thread_resume(thread));
    thread->product_frame = NULL;
    thread_leave(thread);
}

static HOT bool is_aligned(int64_t elements, unsigned type)
{
    bool is_half = type == CUDA_R_16F || type == CUDA_R_16BF;
    bool is_byte = type == CUDA_R_8I || type == CUDA_R_8F_E4M3 || type == CUDA_R_8F_E5M2;
    unsigned bits = is_half ? 16 : is_byte ? 8 : type == CUDA_R_32F ? 32 : ALIGNMENT_BITS;

    return (uint64_t)elements * bits % ALIGNMENT_BITS == 0;
}

/* cuBLAS */

struct leading {
    int64_t a, b, c;
    bool transposes_a, transposes_b;
};

static uint16_t compute_type_in_mode(struct runtime *library, void *handle, uint16_t compute_type)
{
    int (*get_math_mode)(void *, int *) = FUNCTION(library, cublasGetMathMode);
    int mode;

    if (!get_math_mode || get_math_mode(handle, &mode) != 0)
        return compute_type;
    mode &= MATH_MODE_MASK;
    return mode == MATH_TF32              ? COMPUTE_32F_FAST_TF32
           : mode == MATH_TENSOR_OP       ? COMPUTE_32F_FAST_16F
           : mode == MATH_EMULATED_BF16X9 ? COMPUTE_32F_EMULATED_16BFX9
                                          : compute_type;
}

static HOT struct thread *begin_gemm(struct runtime *library, void *handle,
                                     struct product_record *product, const struct leading *leading,
                                     const void *frame)
{
    struct thread *thread = handle ? enter_product(frame) : NULL;

    if (!thread)
        return NULL;
    if (product->input_type == CUDA_R_32F &&
        (product->compute_type == COMPUTE_OF_TYPE || product->compute_type == COMPUTE_32F))
        product->compute_type = compute_type_in_mode(library, handle, product->compute_type);
    if (!is_aligned(leading->a, product->input_type))
        product->unaligned |= leading->transposes_a ? DIMENSION_K : DIMENSION_M;
    if (!is_aligned(leading->b, product->input_type))
        product->unaligned |= leading->transposes_b ? DIMENSION_N : DIMENSION_K;
    if (!is_aligned(leading->c, product->output_type))
        product->unaligned |= DIMENSION_M;
    return begin_product(thread, product, frame);
}

#define GEMM_WRAPPER(name, major, I, form, count, input, output, compute)                          \
    VERSIONED_IN(libcublas, int, name, major, void *handle, int transpose_a, int transpose_b, I m, \
                 I n, I k, const void *alpha, form##_PARAMETERS(I))                                \
    {                                                                                              \
        struct runtime *library = runtime_search(CUBLAS_##major, __builtin_return_address(0));     \
        __typeof__(wrap_##name##_##major) *real = FUNCTION(library, name);                         \
        if (unlikely(!real))                                                                       \
            return STATUS_NOT_INITIALIZED;                                                         \
        struct thread *thread =                                                                    \
            begin_gemm(library, handle,                                                            \
                       &(struct product_record){{0}, m, n, k, count, input, output, compute, 0},   \
                       &(struct leading){lda, ldb, ldc, transpose_a, transpose_b},                 \
                       __builtin_frame_address(0));                                                \
        int status = real(handle, transpose_a, transpose_b, m, n, k, alpha, form##_ARGUMENTS);     \
        end_product(thread);                                                                       \
        return status;                                                                             \
    }

#define GEMM_WRAPPERS(name, ...)                      \
    GEMM_WRAPPER(name, 12, int, __VA_ARGS__)          \
    GEMM_WRAPPER(name, 13, int, __VA_ARGS__)          \
    GEMM_WRAPPER(name##_64, 12, int64_t, __VA_ARGS__) \
    GEMM_WRAPPER(name##_64, 13, int64_t, __VA_ARGS__)

PRODUCTS(GEMM_WRAPPERS)

/* cuBLASLt. Its descriptors are opaque and can change, so it is asked about them every time. */

typedef int get_attribute_fn(const void *descriptor, int attribute, void *value, size_t size,
                             size_t *written);

struct descriptors {
    const void *matmul, *a, *b, *d;
    get_attribute_fn *of_matmul, *of_layout;
    bool failed;
};

/* cuBLASLt refuses any buffer but one of the attribute's own size. */
static int64_t ask(struct descriptors *asked, const void *descriptor, enum attribute attribute)
{
    bool is_layout = descriptor != asked->matmul;
    bool is_wide = is_layout && attribute >= LAYOUT_ROWS && attribute <= LAYOUT_LEADING;
    get_attribute_fn *get = is_layout ? asked->of_layout : asked->of_matmul;
    int64_t wide = 0;
    int32_t narrow = 0;
    size_t written;

    asked->failed |= !get || get(descriptor, attribute, is_wide ? (void *)&wide : &narrow,
                                 is_wide ? sizeof wide : sizeof narrow, &written) != 0;
    return is_wide ? wide : narrow;
}

/* The dimension that leaves a matrix unaligned, or 0. `rows` and `columns` are as it is stored. */
static unsigned unaligned_in(struct descriptors *asked, const void *layout, unsigned type,
                             enum dimension rows, enum dimension columns)
{
    if (is_aligned(ask(asked, layout, LAYOUT_LEADING), type))
        return 0;
    return ask(asked, layout, LAYOUT_ORDER) == ORDER_ROW ? columns : rows;
}

static struct product_record read_descriptors(struct descriptors *asked)
{
    bool transposes_a = ask(asked, asked->matmul, MATMUL_TRANSPOSE_A);
    struct product_record product = {
        .m = ask(asked, asked->d, LAYOUT_ROWS),
        .n = ask(asked, asked->d, LAYOUT_COLUMNS),
        .k = ask(asked, asked->a, transposes_a ? LAYOUT_ROWS : LAYOUT_COLUMNS),
        .batch = ask(asked, asked->d, LAYOUT_BATCH_COUNT),
        .input_type = ask(asked, asked->a, LAYOUT_TYPE),
        .output_type = ask(asked, asked->d, LAYOUT_TYPE),
        .compute_type = ask(asked, asked->matmul, MATMUL_COMPUTE_TYPE),
    };

    if (is_aligned(product.m | product.n | product.k, product.input_type))
        return product;

    bool transposes_b = ask(asked, asked->matmul, MATMUL_TRANSPOSE_B);
    product.unaligned =
        unaligned_in(asked, asked->a, product.input_type, transposes_a ? DIMENSION_K : DIMENSION_M,
                     transposes_a ? DIMENSION_M : DIMENSION_K) |
        unaligned_in(asked, asked->b, product.input_type, transposes_b ? DIMENSION_N : DIMENSION_K,
                     transposes_b ? DIMENSION_K : DIMENSION_N) |
        unaligned_in(asked, asked->d, product.output_type, DIMENSION_M, DIMENSION_N);
    return product;
}

static struct thread *begin_matmul(struct runtime *library, struct descriptors *asked,
                                   const void *frame)
{
    static _Atomic bool said;
    struct thread *thread =
        asked->matmul && asked->a && asked->b && asked->d ? enter_product(frame) : NULL;

    if (!thread)
        return NULL;
    asked->of_matmul = FUNCTION(library, cublasLtMatmulDescGetAttribute);
    asked->of_layout = FUNCTION(library, cublasLtMatrixLayoutGetAttribute);

    struct product_record product = read_descriptors(asked);
    if (asked->failed && !atomic_exchange(&said, true))
        send_note(thread, REPORT_INFO,
                  "cuBLASLt would not describe some matrix products, so those have no shapes.");
    return begin_product(thread, asked->failed ? NULL : &product, frame);
}

#define MATMUL_WRAPPER(major)                                                                    \
    VERSIONED_IN(libcublasLt, int, cublasLtMatmul, major, void *handle, const void *matmul,      \
                 const void *alpha, const void *a, const void *a_layout, const void *b,          \
                 const void *b_layout, const void *beta, const void *c, const void *c_layout,    \
                 void *d, const void *d_layout, const void *algorithm, void *workspace,          \
                 size_t workspace_size, void *stream)                                            \
    {                                                                                            \
        struct runtime *library = runtime_search(CUBLASLT_##major, __builtin_return_address(0)); \
        __typeof__(wrap_cublasLtMatmul_##major) *real = FUNCTION(library, cublasLtMatmul);       \
        if (unlikely(!real))                                                                     \
            return STATUS_NOT_INITIALIZED;                                                       \
        struct descriptors asked = {                                                             \
            .matmul = matmul, .a = a_layout, .b = b_layout, .d = d_layout};                      \
        struct thread *thread = begin_matmul(library, &asked, __builtin_frame_address(0));       \
        int status = real(handle, matmul, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, \
                          d_layout, algorithm, workspace, workspace_size, stream);               \
        end_product(thread);                                                                     \
        return status;                                                                           \
    }

MATMUL_WRAPPER(12)
MATMUL_WRAPPER(13)
