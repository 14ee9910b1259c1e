/* Matrix products through cuBLAS, whose launches no symbol shows. How many kernels one takes is
 * cuBLAS's choice, so the driver is asked, by capturing a product into a graph.
 * cuBLAS is loaded at run time: building needs none of its 600 MB. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "../programs/check.h"

enum {
    ORDER = 4096,
    PRODUCTS = 100,
    WORKSPACE_SIZE = 32 << 20,
    MAX_NODES = 64,
    NO_TRANSPOSE = 0,
    EXIT_UNAVAILABLE = 77 /* gpu-check skips a workload that ends so */
};

typedef int create_fn(void **handle);
typedef int set_stream_fn(void *handle, cudaStream_t stream);
typedef int set_workspace_fn(void *handle, void *workspace, size_t size);
typedef int sgemm_fn(void *handle, int transpose_a, int transpose_b, int m, int n, int k,
                     const float *alpha, const float *a, int lda, const float *b, int ldb,
                     const float *beta, float *c, int ldc);

struct product {
    sgemm_fn *sgemm;
    void *handle;
    cudaStream_t stream;
    float *factor;
    float *result;
};

static void *cublas_function(const char *name)
{
    void *library = dlopen("libcublas.so.13", RTLD_NOW);
    void *function = library ? dlsym(library, name) : NULL;
    if (!function) {
        fprintf(stderr, "%s\n", dlerror());
        exit(EXIT_UNAVAILABLE);
    }
    return function;
}

static void check_cublas(int status)
{
    if (status == 0)
        return;
    fprintf(stderr, "a cuBLAS call failed with status %d\n", status);
    exit(1);
}

static void *new_zeroes(size_t size)
{
    void *memory;
    CHECK(cudaMalloc(&memory, size));
    CHECK(cudaMemset(memory, 0, size));
    return memory;
}

static struct product product_new(void)
{
    create_fn *create = cublas_function("cublasCreate_v2");
    set_stream_fn *set_stream = cublas_function("cublasSetStream_v2");
    set_workspace_fn *set_workspace = cublas_function("cublasSetWorkspace_v2");
    struct product product = {.sgemm = cublas_function("cublasSgemm_v2")};

    product.factor = new_zeroes(sizeof(float) * ORDER * ORDER);
    product.result = new_zeroes(sizeof(float) * ORDER * ORDER);
    CHECK(cudaStreamCreate(&product.stream));
    check_cublas(create(&product.handle));
    check_cublas(set_stream(product.handle, product.stream));
    /* With a workspace of ours, cuBLAS does the same inside a capture as outside one. */
    check_cublas(set_workspace(product.handle, new_zeroes(WORKSPACE_SIZE), WORKSPACE_SIZE));
    return product;
}

static void multiply(const struct product *product)
{
    const float one = 1, zero = 0;
    check_cublas(product->sgemm(product->handle, NO_TRANSPOSE, NO_TRANSPOSE, ORDER, ORDER, ORDER,
                                &one, product->factor, ORDER, product->factor, ORDER, &zero,
                                product->result, ORDER));
}

static int count_kernels(const struct product *product)
{
    cudaGraph_t graph;
    cudaGraphNode_t nodes[MAX_NODES];
    size_t node_count = MAX_NODES;
    CHECK(cudaStreamBeginCapture(product->stream, cudaStreamCaptureModeRelaxed));
    multiply(product);
    CHECK(cudaStreamEndCapture(product->stream, &graph));
    CHECK(cudaGraphGetNodes(graph, nodes, &node_count));

    int kernels = 0;
    for (size_t i = 0; i < node_count; i++) {
        enum cudaGraphNodeType type;
        CHECK(cudaGraphNodeGetType(nodes[i], &type));
        kernels += type == cudaGraphNodeTypeKernel;
    }
    return kernels;
}

/* The nanoseconds that one product takes, by CUDA events around `count` of them. */
static double time_products(const struct product *product, int count)
{
    cudaEvent_t before, after;
    float elapsed_ms;
    CHECK(cudaEventCreate(&before));
    CHECK(cudaEventCreate(&after));
    CHECK(cudaEventRecord(before, product->stream));
    for (int i = 0; i < count; i++)
        multiply(product);
    CHECK(cudaEventRecord(after, product->stream));
    CHECK(cudaEventSynchronize(after));
    CHECK(cudaEventElapsedTime(&elapsed_ms, before, after));
    return elapsed_ms * 1e6 / count;
}

int main(void)
{
    struct product product = product_new();
    multiply(&product); /* Loads the kernels, which the events must not time. */
    double product_ns = time_products(&product, PRODUCTS - 1);
    int kernels = count_kernels(&product);

    printf("{\"kernels\": {\"\": %d}, \"event_ns\": {\"\": %.0f}, "
           "\"frames\": {\"\": [\"main\", \"multiply\"]}}\n",
           kernels * PRODUCTS, product_ns * PRODUCTS);
    return 0;
}
