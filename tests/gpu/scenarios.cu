/* CUDA workloads that know what they did. Each prints its claims as one line of JSON, which
 * verdicts.py holds against the trace. */
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <string>
#include <thread>
#include <vector>

#include "../programs/check.h"

using Clock = std::chrono::steady_clock;
constexpr unsigned long long MILLISECOND = 1000000;

__global__ void tick_kernel()
{
}

__global__ void late_kernel()
{
}

__global__ void spin_ns(unsigned long long duration_ns)
{
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < duration_ns);
}

static double seconds_since(Clock::time_point start)
{
    return std::chrono::duration<double>(Clock::now() - start).count();
}

static cudaStream_t new_stream()
{
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    return stream;
}

static void launch_ticks(cudaStream_t stream, int count)
{
    for (int i = 0; i < count; i++)
        tick_kernel<<<1, 32, 0, stream>>>();
    CHECK(cudaGetLastError());
}

static void launch_spins(cudaStream_t stream, int count, unsigned long long duration_ns)
{
    for (int i = 0; i < count; i++)
        spin_ns<<<1, 32, 0, stream>>>(duration_ns);
    CHECK(cudaGetLastError());
}

/* The nanoseconds between two CUDA events, with `enqueue`'s work between them. */
template <typename Work> static double time_by_events(cudaStream_t stream, Work enqueue)
{
    cudaEvent_t before, after;
    float elapsed_ms;
    CHECK(cudaEventCreate(&before));
    CHECK(cudaEventCreate(&after));
    CHECK(cudaEventRecord(before, stream));
    enqueue();
    CHECK(cudaEventRecord(after, stream));
    CHECK(cudaEventSynchronize(after));
    CHECK(cudaEventElapsedTime(&elapsed_ms, before, after));
    return elapsed_ms * 1e6;
}

template <typename Work> static cudaGraphExec_t capture(cudaStream_t stream, Work enqueue)
{
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    enqueue();
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph, 0));
    return executable;
}

static void replay_graph(cudaGraphExec_t graph, cudaStream_t stream, int count)
{
    for (int i = 0; i < count; i++)
        CHECK(cudaGraphLaunch(graph, stream));
}

static void tick_on_own_stream(int count)
{
    cudaStream_t stream = new_stream();
    nvtxRangePushA("ticking");
    launch_ticks(stream, count);
    nvtxRangePop();
    CHECK(cudaStreamSynchronize(stream));
}

static void set_and_copy(cudaStream_t stream, int rounds, size_t size)
{
    void *device, *host;
    CHECK(cudaMalloc(&device, size));
    CHECK(cudaMallocHost(&host, size));
    for (int i = 0; i < rounds; i++) {
        CHECK(cudaMemsetAsync(device, i, size, stream));
        CHECK(cudaMemcpyAsync(host, device, size, cudaMemcpyDeviceToHost, stream));
        CHECK(cudaMemcpyAsync(device, host, size, cudaMemcpyHostToDevice, stream));
    }
    CHECK(cudaStreamSynchronize(stream));
}

static void run_launches()
{
    constexpr int THREADS = 4, TICKS = 5000, SPINS = 100, ROUNDS = 10;
    constexpr size_t SIZE = 1 << 20;
    cudaStream_t stream = new_stream();
    set_and_copy(stream, ROUNDS, SIZE);

    std::vector<std::thread> threads;
    for (int i = 0; i < THREADS; i++)
        threads.emplace_back(tick_on_own_stream, TICKS);
    for (std::thread &thread : threads)
        thread.join();

    launch_spins(stream, 1, 0); /* Loads the kernel, which the events must not time. */
    double event_ns = time_by_events(stream, [&] { launch_spins(stream, SPINS, 2 * MILLISECOND); });

    printf(R"({"kernels": {"tick_kernel": %d, "spin_ns": %d}, )", THREADS * TICKS, SPINS + 1);
    printf(R"("calls": {"cudaLaunchKernel": %d, "cudaMemcpyAsync": %d, "cuLaunchKernel": 0}, )",
           THREADS * TICKS + SPINS + 1, 2 * ROUNDS);
    printf(R"("totals": {"memcpy_count": %d, "memcpy_bytes": %zu, "memset_count": %d}, )",
           2 * ROUNDS, 2 * ROUNDS * SIZE, ROUNDS);
    printf(R"("ranges": {"ticking": %d}, "event_ns": {"spin_ns": %.0f}, )", THREADS, event_ns);
    puts(R"("frames": {"tick_kernel": ["ticking", "tick_on_own_stream", "launch_ticks"], )"
         R"("spin_ns": ["main", "run_launches", "launch_spins"]}})");
}

static void run_graph()
{
    constexpr int TICKS = 3, REPLAYS = 100;
    cudaStream_t stream = new_stream();
    cudaGraphExec_t graph = capture(stream, [&] {
        launch_ticks(stream, TICKS);
        launch_spins(stream, 1, 2 * MILLISECOND);
    });
    /* One replay uploads the graph first. It lasts as long as each of those that are timed. */
    replay_graph(graph, stream, 1);
    double event_ns = time_by_events(stream, [&] { replay_graph(graph, stream, REPLAYS - 1); });

    printf(R"({"kernels": {"tick_kernel": %d, "spin_ns": %d}, )", TICKS * REPLAYS, REPLAYS);
    printf(R"("calls": {"cudaGraphLaunch": %d, "cudaLaunchKernel": %d}, )", REPLAYS, TICKS + 1);
    printf(R"("event_ns": {"": %.0f}, )", event_ns * REPLAYS / (REPLAYS - 1));
    puts(R"("frames": {"tick_kernel": ["run_graph", "replay_graph", "launch_ticks"], )"
         R"("spin_ns": ["run_graph", "replay_graph", "launch_spins"]}})");
}

/* Each visible device gets a different number of kernels, so that they can be told apart. */
static void run_devices()
{
    int count;
    CHECK(cudaGetDeviceCount(&count));
    printf(R"({"devices": {)");
    for (int device = 0; device < count; device++) {
        cudaDeviceProp properties;
        CHECK(cudaGetDeviceProperties(&properties, device));
        CHECK(cudaSetDevice(device));
        tick_on_own_stream(device + 1);
        printf(device ? ", \"" : "\"");
        for (char byte : properties.uuid.bytes)
            printf("%02x", static_cast<unsigned char>(byte));
        printf("\": %d", device + 1);
    }
    puts("}}");
}

/* Leaves by returning, or by SIGKILL, with one kernel running and more queued behind it. */
static void run_unfinished(bool killed)
{
    constexpr int TICKS = 10, LATE = 5;
    cudaStream_t stream = new_stream();
    launch_ticks(stream, TICKS);
    /* Loading a kernel can wait for the GPU, so both are loaded while it is idle. */
    launch_spins(stream, 1, 0);
    late_kernel<<<1, 32, 0, stream>>>();
    CHECK(cudaStreamSynchronize(stream));

    launch_spins(stream, 1, 1500 * MILLISECOND);
    for (int i = 0; i < LATE; i++)
        late_kernel<<<1, 32, 0, stream>>>();
    CHECK(cudaGetLastError());

    printf(R"({"calls": {"cudaLaunchKernel": %d})", TICKS + LATE + 3);
    if (!killed)
        printf(R"(, "kernels": {"tick_kernel": %d}, "finished": %d)", TICKS, TICKS + 2);
    puts("}");
    fflush(stdout);
    if (killed)
        raise(SIGKILL);
}

/* Batches are shorter than the launch queue, so the host never waits for the GPU inside one. */
static void run_cost()
{
    constexpr int BATCHES = 400, BATCH = 250;
    cudaStream_t stream = new_stream();
    std::vector<double> seconds;
    for (int i = 0; i < BATCHES; i++) {
        Clock::time_point start = Clock::now();
        launch_ticks(stream, BATCH);
        seconds.push_back(seconds_since(start));
        CHECK(cudaStreamSynchronize(stream));
    }
    std::sort(seconds.begin(), seconds.end());
    printf(R"({"calls": {"cudaLaunchKernel": %d}, "least_kernels": %d, "launch_ns": %.0f})"
           "\n",
           BATCHES * BATCH, BATCHES * BATCH, seconds[BATCHES / 2] * 1e9 / BATCH);
}

/* Weak, because the simulator's runtime does not account for memory. NVIDIA's always has it. */
extern "C" __attribute__((weak)) cudaError_t cudaMemGetInfo(size_t *available, size_t *total);

static long long free_gpu_bytes()
{
    size_t available = 0, total;
    if (cudaMemGetInfo)
        CHECK(cudaMemGetInfo(&available, &total));
    return static_cast<long long>(available);
}

static void run_soak(long long wanted, double limit_seconds)
{
    constexpr int NODES = 1000, REPLAYS = 50;
    Clock::time_point start = Clock::now();
    cudaStream_t stream = new_stream();
    cudaGraphExec_t graph = capture(stream, [&] { launch_ticks(stream, NODES); });
    long long launched = 0, free_when_warm = 0;
    do {
        replay_graph(graph, stream, REPLAYS);
        CHECK(cudaStreamSynchronize(stream));
        if (launched == 0)
            free_when_warm = free_gpu_bytes();
        launched += NODES * REPLAYS;
    } while (launched < wanted && seconds_since(start) < limit_seconds);

    printf(R"({"kernels": {"tick_kernel": %lld}, "gpu_growth_bytes": %lld, "wall_ns": %.0f})"
           "\n",
           launched, free_when_warm - free_gpu_bytes(), seconds_since(start) * 1e9);
}

int main(int argc, char **argv)
{
    std::string name = argc > 1 ? argv[1] : "";
    if (name == "launches") {
        run_launches();
    } else if (name == "graph") {
        run_graph();
    } else if (name == "devices") {
        run_devices();
    } else if (name == "exit" || name == "kill") {
        run_unfinished(name == "kill");
    } else if (name == "cost") {
        run_cost();
    } else if (name == "soak" && argc == 4) {
        run_soak(std::stoll(argv[2]), std::stod(argv[3]));
    } else {
        fprintf(stderr, "usage: %s launches|graph|devices|exit|kill|cost|soak KERNELS SECONDS\n",
                argv[0]);
        return 2;
    }
    return 0;
}
