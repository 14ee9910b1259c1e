/* A libcudart.so.13 whose calls do nothing. */
#include <cuda_runtime_api.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion)
{
    *runtimeVersion = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
                             size_t sharedMem, cudaStream_t stream)
{
    return cudaSuccess;
}

void __cudaRegisterFunction(void **binary, const char *function, char *device_function,
                            const char *name, int limit, void *a, void *b, void *c, void *d, int *e)
{
}

/* NOLINTEND(misc-unused-parameters) */
