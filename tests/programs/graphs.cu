// graphs [REPLAYS]: captures a graph in one function, and replays it from another, 10 times by
// default. The graph has a memset, three kernels (one on a side stream) and a copy.
#include "check.h"

#include <nvtx3/nvToolsExt.h>

constexpr int blocks = 256, threads = 256, elements = blocks * threads;

struct Buffers {
    float *state, *bias, *output;
};

__global__ void encode(float *state)
{
    state[blockIdx.x * blockDim.x + threadIdx.x] += 1;
}

__global__ void prepare_bias(float *bias)
{
    bias[blockIdx.x * blockDim.x + threadIdx.x] = threadIdx.x;
}

__global__ void decode(float *state, const float *bias)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    state[i] += bias[i];
}

__attribute__((noinline)) static void run_encoder(const Buffers &buffers, cudaStream_t stream)
{
    CHECK(cudaMemsetAsync(buffers.state, 0, elements * sizeof(float), stream));
    encode<<<blocks, threads, 0, stream>>>(buffers.state);
}

__attribute__((noinline)) static void run_decoder(const Buffers &buffers, cudaStream_t stream)
{
    decode<<<blocks, threads, 0, stream>>>(buffers.state, buffers.bias);
    CHECK(cudaMemcpyAsync(buffers.output, buffers.state, elements * sizeof(float),
                          cudaMemcpyDeviceToHost, stream));
}

__attribute__((noinline)) static cudaGraphExec_t capture_model(const Buffers &buffers,
                                                               cudaStream_t stream)
{
    cudaStream_t side;
    cudaEvent_t forked, joined;
    CHECK(cudaStreamCreate(&side));
    CHECK(cudaEventCreate(&forked));
    CHECK(cudaEventCreate(&joined));

    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaEventRecord(forked, stream));
    CHECK(cudaStreamWaitEvent(side, forked));
    prepare_bias<<<blocks, threads, 0, side>>>(buffers.bias);
    CHECK(cudaEventRecord(joined, side));
    run_encoder(buffers, stream);
    CHECK(cudaStreamWaitEvent(stream, joined));
    run_decoder(buffers, stream);

    // As PyTorch does, keep only the executable graph.
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph));
    CHECK(cudaGraphDestroy(graph));
    CHECK(cudaEventDestroy(forked));
    CHECK(cudaEventDestroy(joined));
    CHECK(cudaStreamDestroy(side));
    return executable;
}

__attribute__((noinline)) static void replay_model(cudaGraphExec_t model, long replays,
                                                   cudaStream_t stream)
{
    for (long i = 0; i < replays; i++) {
        nvtxRangePushA("replay");
        CHECK(cudaGraphLaunch(model, stream));
        nvtxRangePop();
    }
    CHECK(cudaStreamSynchronize(stream));
}

int main(int argc, char **argv)
{
    long replays = argc > 1 ? atol(argv[1]) : 10;
    Buffers buffers;
    cudaStream_t stream;
    CHECK(cudaMalloc(&buffers.state, elements * sizeof(float)));
    CHECK(cudaMalloc(&buffers.bias, elements * sizeof(float)));
    CHECK(cudaMallocHost(&buffers.output, elements * sizeof(float)));
    CHECK(cudaStreamCreate(&stream));

    nvtxRangePushA("capture");
    cudaGraphExec_t model = capture_model(buffers, stream);
    nvtxRangePop();
    replay_model(model, replays, stream);
    CHECK(cudaGraphExecDestroy(model));
    printf("replays %ld\n", replays);
}
