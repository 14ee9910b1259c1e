/* cuBLAS: handles, and matrix products, which it passes on to cuBLASLt as NVIDIA's may. */
#include "cublaslt.h"

enum {
    MATH_MODE_MASK = 0xf,
    TF32_MATH = 3
};

struct handle {
    CUstream stream;
    int math_mode, pointer_mode;
};

struct product {
    int transpose_a, transpose_b, m, n, k, batch;
    cudaDataType input, output;
    int compute_type;
};

EXPORT enum blas_status cublasCreate_v2(struct handle **handle)
{
    if (!library_driver())
        return BLAS_NOT_INITIALIZED;
    *handle = calloc(1, sizeof **handle);
    return *handle ? BLAS_SUCCESS : BLAS_ALLOC_FAILED;
}

EXPORT enum blas_status cublasDestroy_v2(struct handle *handle)
{
    free(handle);
    return BLAS_SUCCESS;
}

#define SETTING_CALLS(name, type, field)                                                    \
    EXPORT enum blas_status cublasSet##name(struct handle *handle, type value)              \
    {                                                                                       \
        if (handle)                                                                         \
            handle->field = value;                                                          \
        return handle ? BLAS_SUCCESS : BLAS_NOT_INITIALIZED;                                \
    }                                                                                       \
    EXPORT enum blas_status cublasGet##name(struct handle *handle, __typeof__(type) *value) \
    {                                                                                       \
        if (handle)                                                                         \
            *value = handle->field;                                                         \
        return handle ? BLAS_SUCCESS : BLAS_NOT_INITIALIZED;                                \
    }

SETTING_CALLS(Stream_v2, CUstream, stream)
SETTING_CALLS(MathMode, int, math_mode)
SETTING_CALLS(PointerMode_v2, int, pointer_mode)

EXPORT enum blas_status cublasSetWorkspace_v2(struct handle *handle, void *workspace, size_t size)
{
    (void)workspace, (void)size;
    return handle ? BLAS_SUCCESS : BLAS_NOT_INITIALIZED;
}

static struct descriptor operand(cudaDataType type, bool transposed, int rows, int columns,
                                 int batch)
{
    int stored_rows = transposed ? columns : rows, stored_columns = transposed ? rows : columns;
    return layout_of(type, stored_rows, stored_columns, stored_rows, batch);
}

static enum blas_status multiply(struct handle *handle, struct product p)
{
    if (!handle)
        return BLAS_NOT_INITIALIZED;
    if (p.compute_type == COMPUTE_32F && (handle->math_mode & MATH_MODE_MASK) == TF32_MATH)
        p.compute_type = COMPUTE_32F_FAST_TF32;
    struct descriptor matmul = matmul_of(p.compute_type, CUDA_R_32F, p.transpose_a, p.transpose_b);
    struct descriptor a = operand(p.input, p.transpose_a, p.m, p.k, p.batch);
    struct descriptor b = operand(p.input, p.transpose_b, p.k, p.n, p.batch);
    struct descriptor c = operand(p.output, false, p.m, p.n, p.batch);
    return cublasLtMatmul(handle, &matmul, NULL, NULL, &a, NULL, &b, NULL, NULL, &c, NULL, &c, NULL,
                          NULL, 0, handle->stream);
}

/* Nothing is computed, so no call reads its scalars, matrices or strides. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

#define SHAPE_PARAMETERS \
    struct handle *handle, int transpose_a, int transpose_b, int m, int n, int k, const void *alpha
#define PRODUCT(...) \
    multiply(handle, (struct product){transpose_a, transpose_b, m, n, k, __VA_ARGS__})

#define TYPED_CALLS(gemm, plain, type, compute)                                                    \
    EXPORT enum blas_status plain(SHAPE_PARAMETERS, const void *a, int lda, const void *b,         \
                                  int ldb, const void *beta, void *c, int ldc)                     \
    {                                                                                              \
        return PRODUCT(1, type, type, compute);                                                    \
    }                                                                                              \
    EXPORT enum blas_status gemm##Batched(SHAPE_PARAMETERS, const void *a, int lda, const void *b, \
                                          int ldb, const void *beta, void *c, int ldc, int batch)  \
    {                                                                                              \
        return PRODUCT(batch, type, type, compute);                                                \
    }                                                                                              \
    EXPORT enum blas_status gemm##StridedBatched(                                                  \
        SHAPE_PARAMETERS, const void *a, int lda, int64_t stride_a, const void *b, int ldb,        \
        int64_t stride_b, const void *beta, void *c, int ldc, int64_t stride_c, int batch)         \
    {                                                                                              \
        return PRODUCT(batch, type, type, compute);                                                \
    }

TYPED_CALLS(cublasHgemm, cublasHgemm, CUDA_R_16F, COMPUTE_16F)
TYPED_CALLS(cublasSgemm, cublasSgemm_v2, CUDA_R_32F, COMPUTE_32F)
TYPED_CALLS(cublasDgemm, cublasDgemm_v2, CUDA_R_64F, COMPUTE_64F)

#define TYPED_OPERANDS                                                                        \
    const void *a, cudaDataType a_type, int lda, const void *b, cudaDataType b_type, int ldb, \
        const void *beta, void *c, cudaDataType c_type, int ldc

EXPORT enum blas_status cublasSgemmEx(SHAPE_PARAMETERS, TYPED_OPERANDS)
{
    return PRODUCT(1, a_type, c_type, COMPUTE_32F);
}

EXPORT enum blas_status cublasGemmEx(SHAPE_PARAMETERS, TYPED_OPERANDS, int compute, int algorithm)
{
    return PRODUCT(1, a_type, c_type, compute);
}

EXPORT enum blas_status cublasGemmBatchedEx(SHAPE_PARAMETERS, TYPED_OPERANDS, int batch,
                                            int compute, int algorithm)
{
    return PRODUCT(batch, a_type, c_type, compute);
}

EXPORT enum blas_status cublasGemmStridedBatchedEx(SHAPE_PARAMETERS, const void *a,
                                                   cudaDataType a_type, int lda, int64_t stride_a,
                                                   const void *b, cudaDataType b_type, int ldb,
                                                   int64_t stride_b, const void *beta, void *c,
                                                   cudaDataType c_type, int ldc, int64_t stride_c,
                                                   int batch, int compute, int algorithm)
{
    return PRODUCT(batch, a_type, c_type, compute);
}

/* NOLINTEND(misc-unused-parameters) */
