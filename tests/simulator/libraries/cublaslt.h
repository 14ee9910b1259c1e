/* The part of cuBLASLt's ABI that is simulated. NVIDIA's headers for it come only in a wheel of
 * 400 MB, which the build does without. */
#pragma once

#include "launch.h"

#include <library_types.h>

enum blas_status {
    BLAS_SUCCESS = 0,
    BLAS_NOT_INITIALIZED = 1,
    BLAS_ALLOC_FAILED = 3,
    BLAS_INVALID_VALUE = 7,
    BLAS_EXECUTION_FAILED = 13
};

enum compute_type {
    COMPUTE_16F = 64,
    COMPUTE_32F = 68,
    COMPUTE_64F = 70,
    COMPUTE_32F_FAST_TF32 = 77
};

enum layout_attribute {
    LAYOUT_TYPE = 0,
    LAYOUT_ORDER = 1,
    LAYOUT_ROWS = 2,
    LAYOUT_COLUMNS = 3,
    LAYOUT_LEADING = 4,
    LAYOUT_BATCH_COUNT = 5,
    LAYOUT_BATCH_STRIDE = 6
};

enum matmul_attribute {
    MATMUL_COMPUTE_TYPE = 0,
    MATMUL_SCALE_TYPE = 1,
    MATMUL_TRANSPOSE_A = 3,
    MATMUL_TRANSPOSE_B = 4,
    MATMUL_EPILOGUE = 7,
    MATMUL_A_SCALE_MODE = 31,
    MATMUL_B_SCALE_MODE = 32
};

enum {
    MAX_ATTRIBUTES = 48
};

/* A layout, a product's description or a preference. An attribute of size 0 has no value yet. */
struct descriptor {
    int64_t values[MAX_ATTRIBUTES];
    uint8_t sizes[MAX_ATTRIBUTES];
};

static inline void descriptor_set(struct descriptor *descriptor, int attribute, int64_t value,
                                  size_t size)
{
    descriptor->values[attribute] = value;
    descriptor->sizes[attribute] = size;
}

static inline struct descriptor layout_of(cudaDataType type, int64_t rows, int64_t columns,
                                          int64_t leading, int64_t batch_count)
{
    struct descriptor layout = {0};
    descriptor_set(&layout, LAYOUT_TYPE, type, sizeof(uint32_t));
    descriptor_set(&layout, LAYOUT_ORDER, 0, sizeof(int32_t));
    descriptor_set(&layout, LAYOUT_ROWS, rows, sizeof(uint64_t));
    descriptor_set(&layout, LAYOUT_COLUMNS, columns, sizeof(uint64_t));
    descriptor_set(&layout, LAYOUT_LEADING, leading, sizeof(int64_t));
    descriptor_set(&layout, LAYOUT_BATCH_COUNT, batch_count, sizeof(int32_t));
    descriptor_set(&layout, LAYOUT_BATCH_STRIDE, 0, sizeof(int64_t));
    return layout;
}

static inline struct descriptor matmul_of(int compute_type, cudaDataType scale_type,
                                          int transpose_a, int transpose_b)
{
    struct descriptor matmul = {0};
    descriptor_set(&matmul, MATMUL_COMPUTE_TYPE, compute_type, sizeof(int32_t));
    descriptor_set(&matmul, MATMUL_SCALE_TYPE, scale_type, sizeof(int32_t));
    descriptor_set(&matmul, MATMUL_TRANSPOSE_A, transpose_a, sizeof(int32_t));
    descriptor_set(&matmul, MATMUL_TRANSPOSE_B, transpose_b, sizeof(int32_t));
    descriptor_set(&matmul, MATMUL_EPILOGUE, 1, sizeof(uint32_t));
    descriptor_set(&matmul, MATMUL_A_SCALE_MODE, 0, sizeof(int32_t));
    descriptor_set(&matmul, MATMUL_B_SCALE_MODE, 0, sizeof(int32_t));
    return matmul;
}

EXPORT enum blas_status cublasLtMatmul(void *handle, const struct descriptor *matmul,
                                       const void *alpha, const void *a,
                                       const struct descriptor *a_layout, const void *b,
                                       const struct descriptor *b_layout, const void *beta,
                                       const void *c, const struct descriptor *c_layout, void *d,
                                       const struct descriptor *d_layout, const void *algorithm,
                                       void *workspace, size_t workspace_size, CUstream stream);
