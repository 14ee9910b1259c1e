// launch_storm THREADS LAUNCHES: launches as fast as it can, and prints what it did.
// It carries on when calls fail, so it also runs where there is no driver.
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

constexpr long launches_per_batch = 100;
constexpr int elements = 1024;

__global__ void fill(float *data, float value)
{
    data[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

__global__ void scale(float *data, float factor)
{
    data[blockIdx.x * blockDim.x + threadIdx.x] *= factor;
}

namespace storm
{
template <typename T> __global__ void shift(T *data, T amount)
{
    data[blockIdx.x * blockDim.x + threadIdx.x] += amount;
}
} // namespace storm

extern "C" __global__ void negate(float *data)
{
    data[blockIdx.x * blockDim.x + threadIdx.x] *= -1;
}

static const char *const kernel_names[] = {"fill", "scale", "shift", "negate"};

struct Counts {
    long kernels[4], batches, failures;
};

__attribute__((noinline)) static void launch_one(long kernel, float *data, cudaStream_t stream)
{
    if (kernel == 0)
        fill<<<4, 256, 0, stream>>>(data, 1);
    else if (kernel == 1)
        scale<<<8, 128, 0, stream>>>(data, 2);
    else if (kernel == 2)
        storm::shift<<<2, 512, 0, stream>>>(data, 3.0f);
    else
        negate<<<1, 1024, 0, stream>>>(data);
}

// Makes the launches numbered from `first` up to `last`.
__attribute__((noinline)) static void run_worker(long first, long last, Counts *total)
{
    Counts counts = {};
    float *data = nullptr;
    cudaStream_t stream = nullptr;
    nvtxRangePushA("worker");
    cudaMalloc(&data, elements * sizeof *data);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaGetLastError();

    for (long batch = first; batch < last; batch += launches_per_batch, counts.batches++) {
        nvtxRangePushA("batch");
        for (long i = batch; i < std::min(batch + launches_per_batch, last); i++) {
            launch_one(i % 4, data, stream);
            counts.kernels[i % 4]++;
            counts.failures += cudaGetLastError() != cudaSuccess;
        }
        nvtxRangePop();
    }

    cudaStreamSynchronize(stream);
    cudaStreamDestroy(stream);
    cudaFree(data);
    nvtxRangePop();
    *total = counts;
}

int main(int argc, char **argv)
{
    long threads = argc == 3 ? std::atol(argv[1]) : 0;
    long launches = argc == 3 ? std::atol(argv[2]) : 0;
    if (threads < 1 || launches < 0) {
        std::fprintf(stderr, "usage: launch_storm THREADS LAUNCHES\n");
        return 2;
    }

    std::vector<Counts> counts(threads);
    std::vector<std::thread> workers;
    for (long i = 0; i < threads; i++)
        workers.emplace_back(run_worker, launches * i / threads, launches * (i + 1) / threads,
                             &counts[i]);

    Counts total = {};
    for (long i = 0; i < threads; i++) {
        workers[i].join();
        for (int kernel = 0; kernel < 4; kernel++)
            total.kernels[kernel] += counts[i].kernels[kernel];
        total.batches += counts[i].batches;
        total.failures += counts[i].failures;
    }

    for (int kernel = 0; kernel < 4; kernel++)
        std::printf("%s %ld\n", kernel_names[kernel], total.kernels[kernel]);
    std::printf("worker %ld\nbatch %ld\nfailed %ld\n", threads, total.batches, total.failures);
}
