// One of every kind of runtime and NVTX call. It ends with cudaDeviceReset.
#include "check.h"

#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <vector>

constexpr size_t bytes = 1 << 20;

__global__ void by_chevrons(char *data)
{
    data[threadIdx.x] = 1;
}

__global__ void by_address(char *data)
{
    data[threadIdx.x] = 2;
}

__global__ void by_config(char *data)
{
    data[threadIdx.x] = 3;
}

__global__ void cooperative(char *data)
{
    data[threadIdx.x] = 4;
}

__global__ void in_graph(char *data)
{
    data[threadIdx.x] = 5;
}

// The simulator knows this name, and takes the duration from the argument.
__global__ void spin_ns(uint64_t duration)
{
    uint64_t start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < duration);
}

static void tour_launches(char *data, cudaStream_t stream)
{
    void *arguments[] = {&data};
    by_chevrons<<<dim3(2, 3, 4), dim3(32, 2), 256>>>(data);
    CHECK(cudaGetLastError());
    CHECK(cudaLaunchKernel((void *)by_address, 8, 64, arguments, 0, stream));
    cudaLaunchConfig_t config = {16, 128, 0, stream, nullptr, 0};
    CHECK(cudaLaunchKernelExC(&config, (void *)by_config, arguments));
    CHECK(cudaLaunchCooperativeKernel((void *)cooperative, 4, 32, arguments, 0, stream));
}

static void tour_copies(char *data, cudaStream_t stream)
{
    std::vector<char> pageable(bytes);
    char *pinned, *scratch;
    CHECK(cudaMallocHost(&pinned, bytes));
    CHECK(cudaMallocAsync(&scratch, bytes, stream));

    CHECK(cudaMemcpy(data, pageable.data(), bytes, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpyAsync(data, pinned, bytes, cudaMemcpyHostToDevice, stream));
    CHECK(cudaMemcpyAsync(scratch, data, bytes / 2, cudaMemcpyDeviceToDevice, stream));
    CHECK(cudaMemcpyAsync(pageable.data(), scratch, bytes / 4, cudaMemcpyDeviceToHost, stream));
    CHECK(cudaMemcpy(pinned, data, bytes / 8, cudaMemcpyDefault));
    CHECK(cudaMemset(data, 0, bytes));
    CHECK(cudaMemsetAsync(scratch, 7, bytes / 2, stream));

    CHECK(cudaFreeAsync(scratch, stream));
    CHECK(cudaFreeHost(pinned));
}

static void tour_other_memory()
{
    std::vector<char> registered(bytes);
    char *managed, *mapped, *too_large;
    CHECK(cudaMallocManaged(&managed, bytes));
    CHECK(cudaFree(managed));
    CHECK(cudaHostAlloc(&mapped, bytes, cudaHostAllocMapped));
    CHECK(cudaFreeHost(mapped));
    CHECK(cudaHostRegister(registered.data(), bytes, cudaHostRegisterDefault));
    CHECK(cudaHostUnregister(registered.data()));

    // The tour's one failure.
    printf("a petabyte: %s\n", cudaGetErrorName(cudaMalloc(&too_large, size_t(1) << 50)));
    cudaGetLastError();
}

static void tour_peers(char *data, cudaStream_t stream)
{
    int devices;
    CHECK(cudaGetDeviceCount(&devices));
    if (devices < 2)
        return;

    char *remote;
    CHECK(cudaSetDevice(1));
    CHECK(cudaMalloc(&remote, bytes));
    CHECK(cudaMemcpyPeer(remote, 1, data, 0, bytes));
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaSetDevice(0));
    CHECK(cudaMemcpyPeerAsync(data, 0, remote, 1, bytes / 2, stream));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaFree(remote));
}

static void tour_events(cudaStream_t stream)
{
    cudaStream_t follower;
    cudaEvent_t start, end;
    CHECK(cudaStreamCreateWithPriority(&follower, cudaStreamNonBlocking, 0));
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreateWithFlags(&end, cudaEventBlockingSync));

    CHECK(cudaEventRecord(start, stream));
    spin_ns<<<1, 1, 0, stream>>>(5000000);
    CHECK(cudaEventRecord(end, stream));
    CHECK(cudaStreamWaitEvent(follower, end));
    cudaEventQuery(end);
    cudaStreamQuery(follower);
    CHECK(cudaEventSynchronize(end));

    float milliseconds;
    CHECK(cudaEventElapsedTime(&milliseconds, start, end));
    printf("a spin of 5 ms took %s\n", milliseconds >= 5 ? "at least that" : "less");
    CHECK(cudaEventDestroy(start));
    CHECK(cudaEventDestroy(end));
    CHECK(cudaStreamDestroy(follower));
}

static void tour_graphs(char *data, cudaStream_t stream)
{
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    in_graph<<<1, 32, 0, stream>>>(data);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph));
    CHECK(cudaGraphLaunch(executable, stream));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaGraphExecDestroy(executable));
    CHECK(cudaGraphDestroy(graph));
}

static nvtxEventAttributes_t attributes(nvtxMessageType_t type, nvtxMessageValue_t message)
{
    nvtxEventAttributes_t result = {};
    result.version = NVTX_VERSION;
    result.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
    result.messageType = type;
    result.message = message;
    return result;
}

static void tour_nvtx()
{
    nvtxMarkA("mark");
    nvtxMarkW(L"wide mark \u00e9");
    nvtxRangePushW(L"wide range \u4e16\u754c");
    nvtxRangePop();

    nvtxRangeId_t first = nvtxRangeStartA("overlapping first");
    nvtxRangeId_t second = nvtxRangeStartW(L"overlapping second");
    nvtxRangeEnd(first);
    nvtxRangeEnd(second);

    nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
    nvtxMessageValue_t text, handle;
    text.ascii = "with attributes";
    handle.registered = nvtxDomainRegisterStringA(domain, "registered");
    nvtxEventAttributes_t plain = attributes(NVTX_MESSAGE_TYPE_ASCII, text);
    nvtxEventAttributes_t registered = attributes(NVTX_MESSAGE_TYPE_REGISTERED, handle);

    // Each domain has its own stack, so these two may cross.
    nvtxRangePushEx(&plain);
    nvtxDomainRangePushEx(domain, &registered);
    nvtxRangePop();
    nvtxDomainRangePop(domain);

    nvtxDomainMarkEx(domain, &registered);
    nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &registered));
    nvtxDomainDestroy(domain);
}

#define IN_RANGE(name, call) (nvtxRangePushA(name), (call), nvtxRangePop())

int main()
{
    char *data;
    cudaStream_t stream;
    nvtxNameOsThreadA(syscall(SYS_gettid), "tour guide");
    nvtxRangePushA("tour");
    CHECK(cudaMalloc(&data, bytes));
    CHECK(cudaStreamCreate(&stream));

    CHECK(cudaProfilerStart());
    IN_RANGE("launches", tour_launches(data, stream));
    CHECK(cudaProfilerStop());
    IN_RANGE("copies", tour_copies(data, stream));
    IN_RANGE("memory", tour_other_memory());
    IN_RANGE("peers", tour_peers(data, stream));
    IN_RANGE("events", tour_events(stream));
    IN_RANGE("graphs", tour_graphs(data, stream));
    tour_nvtx();

    CHECK(cudaDeviceSynchronize());
    CHECK(cudaStreamDestroy(stream));
    CHECK(cudaFree(data));
    nvtxRangePop();
    CHECK(cudaDeviceReset());
}
