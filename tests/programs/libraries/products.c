/* Matrix products through cuBLAS and cuBLASLt, declared here as NVIDIA's headers declare them. */
#include <library_types.h>
#include <stdint.h>

#include "../host/scenario.h"

enum {
    AS_IS = 0,
    TRANSPOSED = 1,
    TF32_MATH = 3,
    COMPUTE_32F = 68,
    COMPUTE_32F_FAST_TF32 = 77,
    LAYOUT_BATCH_COUNT = 5,
    MATMUL_TRANSPOSE_A = 3,
    ROUNDS = 20,
};

#define SHAPE void *handle, int, int, int m, int n, int k, const void *alpha
int cublasCreate_v2(void **handle);
int cublasSetMathMode(void *handle, int mode);
int cublasSetStream_v2(void *handle, cudaStream_t stream);
int cublasSgemm_v2(SHAPE, const void *a, int lda, const void *b, int ldb, const void *beta, void *c,
                   int ldc);
int cublasDgemmBatched(SHAPE, const void *a, int lda, const void *b, int ldb, const void *beta,
                       void *c, int ldc, int batch);
int cublasGemmEx(SHAPE, const void *a, int a_type, int lda, const void *b, int b_type, int ldb,
                 const void *beta, void *c, int c_type, int ldc, int compute, int algorithm);
int cublasGemmStridedBatchedEx(SHAPE, const void *a, int a_type, int lda, int64_t stride_a,
                               const void *b, int b_type, int ldb, int64_t stride_b,
                               const void *beta, void *c, int c_type, int ldc, int64_t stride_c,
                               int batch, int compute, int algorithm);
int cublasLtMatmulDescCreate(void **matmul, int compute, int scale_type);
int cublasLtMatmulDescSetAttribute(void *matmul, int attribute, const void *value, size_t size);
int cublasLtMatrixLayoutCreate(void **layout, int type, uint64_t rows, uint64_t columns,
                               int64_t leading);
int cublasLtMatrixLayoutSetAttribute(void *layout, int attribute, const void *value, size_t size);
int cublasLtMatmul(void *handle, void *matmul, const void *alpha, const void *a, void *a_layout,
                   const void *b, void *b_layout, const void *beta, const void *c, void *c_layout,
                   void *d, void *d_layout, const void *algorithm, void *workspace, size_t size,
                   cudaStream_t stream);

static void *new_handle(void)
{
    void *handle;

    REQUIRE(cublasCreate_v2(&handle) == 0);
    return handle;
}

NOINLINE static void single(void *handle, int m, int n, int k)
{
    REQUIRE(!cublasSgemm_v2(handle, AS_IS, AS_IS, m, n, k, NULL, NULL, m, NULL, k, NULL, NULL, m));
}

/* As a linear layer does it: both operands lie along k, and the result along m. */
NOINLINE static void linear(void *handle, int m, int n, int k)
{
    const int type = CUDA_R_16BF;

    REQUIRE(!cublasGemmEx(handle, TRANSPOSED, AS_IS, m, n, k, NULL, NULL, type, k, NULL, type, k,
                          NULL, NULL, type, m, COMPUTE_32F, -1));
}

static void each_form(char **arguments UNUSED)
{
    const int half = CUDA_R_16F;
    void *handle = new_handle();

    single(handle, 100, 200, 300);
    linear(handle, 64, 128, 256);
    linear(handle, 64, 128, 256);
    launch(1);
    REQUIRE(!cublasDgemmBatched(handle, AS_IS, AS_IS, 2, 3, 4, NULL, NULL, 2, NULL, 4, NULL, NULL,
                                2, 5));
    REQUIRE(!cublasGemmStridedBatchedEx(handle, AS_IS, AS_IS, 8, 16, 32, NULL, NULL, half, 8, 0,
                                        NULL, half, 32, 0, NULL, NULL, half, 8, 0, 7, COMPUTE_32F,
                                        -1));
    REQUIRE(cublasSgemm_v2(NULL, AS_IS, AS_IS, 9, 9, 9, NULL, NULL, 9, NULL, 9, NULL, NULL, 9) ==
            1);
    cublasSetMathMode(handle, TF32_MATH);
    single(handle, 100, 200, 300);
}

static void *new_layout(int type, int rows, int columns, int32_t batch)
{
    void *layout;

    REQUIRE(!cublasLtMatrixLayoutCreate(&layout, type, rows, columns, rows));
    REQUIRE(!cublasLtMatrixLayoutSetAttribute(layout, LAYOUT_BATCH_COUNT, &batch, sizeof batch));
    return layout;
}

static void describe_and_multiply(int type, int compute, int32_t transpose, int m, int n, int k,
                                  int batch)
{
    void *a = new_layout(type, transpose ? k : m, transpose ? m : k, batch);
    void *b = new_layout(type, k, n, batch), *d = new_layout(type, m, n, batch), *matmul;

    REQUIRE(!cublasLtMatmulDescCreate(&matmul, compute, CUDA_R_32F));
    REQUIRE(
        !cublasLtMatmulDescSetAttribute(matmul, MATMUL_TRANSPOSE_A, &transpose, sizeof transpose));
    REQUIRE(!cublasLtMatmul(&matmul, matmul, NULL, NULL, a, NULL, b, NULL, NULL, d, NULL, d, NULL,
                            NULL, 0, NULL));
}

/* It makes no handle, so it runs with NVIDIA's cuBLASLt too, if cublasLtMatmul is replaced. */
static void descriptors(char **arguments UNUSED)
{
    describe_and_multiply(CUDA_R_16BF, COMPUTE_32F, TRANSPOSED, 1001, 48, 80, 3);
    describe_and_multiply(CUDA_R_32F, COMPUTE_32F_FAST_TF32, AS_IS, 16, 32, 64, 1);
}

static void replayed(char **arguments UNUSED)
{
    void *handle = new_handle();
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t instance;

    cudaStreamCreate(&stream);
    cublasSetStream_v2(handle, stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    linear(handle, 512, 256, 128);
    cudaStreamEndCapture(stream, &graph);
    REQUIRE(cudaGraphInstantiate(&instance, graph, 0) == cudaSuccess);
    nvtxRangePushA("replays");
    for (int i = 0; i < ROUNDS; i++)
        cudaGraphLaunch(instance, stream);
    cudaDeviceSynchronize();
    nvtxRangePop();
}

/* steps fp32|bf16 M N K */
static void steps(char **arguments)
{
    void *handle = new_handle();

    for (int i = 0; i < ROUNDS; i++) {
        nvtxRangePushA("step");
        (strcmp(arguments[0], "fp32") == 0 ? single : linear)(handle, (int)number(arguments[1]),
                                                              (int)number(arguments[2]),
                                                              (int)number(arguments[3]));
        nvtxRangePop();
    }
    cudaDeviceSynchronize();
}

SCENARIOS(SCENARIO(each_form), SCENARIO(descriptors), SCENARIO(replayed), SCENARIO(steps))
