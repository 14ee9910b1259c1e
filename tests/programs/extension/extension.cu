// A library like a framework's extension, for Python to load with ctypes.
#include <nvtx3/nvToolsExt.h>

__global__ void KERNEL(float *data)
{
    data[threadIdx.x] = 0;
}

// Returns the last launch's error, as this library's own runtime remembers it.
extern "C" int launch(long count)
{
    nvtxRangePushA("extension");
    for (long i = 0; i < count; i++)
        KERNEL<<<3, 64>>>(nullptr);
    nvtxRangePop();
    return cudaGetLastError();
}
