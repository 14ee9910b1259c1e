/* CUDA workloads that know what they did. Each prints its claims as one line of JSON, which
 * verdicts.py holds against the trace. */
#include <cupti_activity.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <functional>
#include <map>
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

static char *allocate(size_t size)
{
    char *memory;
    CHECK(cudaMalloc(&memory, size));
    return memory;
}

/* `memory` holds twice `size`. */
static void set_and_copy_within(cudaStream_t stream, char *memory, size_t size)
{
    CHECK(cudaMemsetAsync(memory, 1, size, stream));
    CHECK(cudaMemcpyAsync(memory + size, memory, size, cudaMemcpyDeviceToDevice, stream));
}

/* The driver does a copy of an odd size with two kernels. */
static void run_graph_copies()
{
    constexpr int REPLAYS = 10;
    constexpr size_t ROUND = 1 << 20, ODD = ROUND - 12;
    cudaStream_t stream = new_stream();
    char *memory = allocate(2 * ROUND);
    cudaGraphExec_t graph = capture(stream, [&] {
        set_and_copy_within(stream, memory, ROUND);
        set_and_copy_within(stream, memory, ODD);
        launch_ticks(stream, 1);
    });
    replay_graph(graph, stream, REPLAYS);
    CHECK(cudaStreamSynchronize(stream));

    printf(R"({"kernels": {"": %d}, "totals": {"memset_count": %d, )", REPLAYS, 2 * REPLAYS);
    printf(R"("memcpy_count": %d, "memcpy_bytes": %zu}})"
           "\n",
           2 * REPLAYS, REPLAYS * (ROUND + ODD));
}

/* The same work outside and inside each range called "window". The pauses are long enough for
 * CUPTI to be switched off, which a graph prevents. */
static void run_windows(bool with_graph)
{
    constexpr int WINDOWS = 3, TICKS = 10;
    constexpr size_t SIZE = 1 << 20;
    cudaStream_t stream = new_stream();
    char *memory = allocate(2 * SIZE);
    auto enqueue = [&] {
        launch_ticks(stream, TICKS);
        set_and_copy_within(stream, memory, SIZE);
    };
    cudaGraphExec_t graph = with_graph ? capture(stream, enqueue) : nullptr;

    for (int i = 0; i < 2 * WINDOWS; i++) {
        bool is_inside = i % 2;
        if (is_inside)
            nvtxRangePushA("window");
        else if (i)
            std::this_thread::sleep_for(std::chrono::milliseconds(700));
        graph ? replay_graph(graph, stream, 1) : enqueue();
        CHECK(cudaStreamSynchronize(stream));
        if (is_inside)
            nvtxRangePop();
    }
    printf(R"({"kernels": {"": %d}, "totals": {"memcpy_count": %d, "memset_count": %d}, )",
           WINDOWS * TICKS, WINDOWS, WINDOWS);
    puts(R"("frames": {"tick_kernel": ["window", "run_windows", "launch_ticks"]}})");
}

static void run_resets()
{
    constexpr int RESETS = 3, TICKS = 100;
    for (int i = 0; i < RESETS; i++) {
        tick_on_own_stream(TICKS);
        CHECK(cudaDeviceReset());
    }
    printf(R"({"kernels": {"tick_kernel": %d}, "calls": {"cudaDeviceReset": %d}})"
           "\n",
           RESETS * TICKS, RESETS);
}

/* One child runs the exit handlers that it inherited, and one does not. */
static void run_forks()
{
    constexpr int TICKS = 100;
    for (bool runs_handlers : {true, false}) {
        tick_on_own_stream(TICKS);
        pid_t child = fork();
        int status = -1;
        if (child == 0)
            runs_handlers ? exit(0) : _exit(0);
        if (waitpid(child, &status, 0) != child || status != 0) {
            fprintf(stderr, "a forked child ended with wait status %d\n", status);
            exit(1);
        }
    }
    tick_on_own_stream(TICKS);
    printf(R"({"kernels": {"tick_kernel": %d}})"
           "\n",
           3 * TICKS);
}

/* With no exit handlers, the periodic flush saves the first kernels, and _exit's the last. */
static void run_quick_exit()
{
    constexpr int TICKS = 100;
    tick_on_own_stream(TICKS);
    std::this_thread::sleep_for(std::chrono::seconds(2));
    tick_on_own_stream(TICKS);
    printf(R"({"kernels": {"tick_kernel": %d}})"
           "\n",
           2 * TICKS);
    fflush(stdout);
    _exit(0);
}

/* A little of everything, for a log of CUPTI's callbacks that stays small. */
static void run_tour()
{
    cudaStream_t stream = new_stream();
    char *memory = allocate(2 << 20);
    set_and_copy(stream, 1, 1 << 20);
    launch_ticks(stream, 2);
    std::thread(tick_on_own_stream, 2).join();
    cudaGraphExec_t graph = capture(stream, [&] {
        launch_ticks(stream, 2);
        set_and_copy_within(stream, memory, 1 << 20);
    });
    replay_graph(graph, stream, 2);
    CHECK(cudaStreamSynchronize(stream));
    puts("{}");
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

/* The tool has started CUPTI by the time that the driver has, and there is no context yet. */
static void limit_cupti_pool(size_t buffers)
{
    size_t size = sizeof buffers;
    reinterpret_cast<decltype(&cuInit)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit"))(0);
    void *cupti = dlopen("libcupti.so.13", RTLD_NOW | RTLD_NOLOAD);
    if (!cupti)
        return;
    auto set = reinterpret_cast<decltype(&cuptiActivitySetAttribute)>(
        dlsym(cupti, "cuptiActivitySetAttribute"));
    if (int result = set(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT, &size, &buffers)) {
        fprintf(stderr, "cuptiActivitySetAttribute returned %d\n", result);
        exit(1);
    }
}

static void run_soak(long long wanted, double limit_seconds, size_t pool)
{
    constexpr int NODES = 1000, TRANSFERS = 10, REPLAYS = 50;
    limit_cupti_pool(pool);
    Clock::time_point start = Clock::now();
    cudaStream_t stream = new_stream();
    char *memory = allocate(2 << 10);
    cudaGraphExec_t graph = capture(stream, [&] {
        for (int i = 0; i < TRANSFERS; i++) {
            launch_ticks(stream, NODES / TRANSFERS);
            set_and_copy_within(stream, memory, 1 << 10);
        }
    });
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

/* Each step has a kernel of `long_ms` beside a shorter one, and a third that waits for both. */
static void run_branches(unsigned long long long_ms)
{
    cudaStream_t trunk = new_stream(), branch = new_stream();
    cudaEvent_t joined;
    CHECK(cudaEventCreate(&joined));
    for (int step = 0; step < 12; step++) {
        nvtxRangePushA("step");
        nvtxRangePushA("trunk");
        launch_spins(trunk, 1, long_ms * MILLISECOND);
        nvtxRangePop();
        launch_spins(branch, 1, 100 * MILLISECOND);
        CHECK(cudaEventRecord(joined, branch));
        CHECK(cudaStreamWaitEvent(trunk, joined));
        launch_spins(trunk, 1, 50 * MILLISECOND);
        CHECK(cudaStreamSynchronize(trunk));
        nvtxRangePop();
    }
    puts("{}");
}

int main(int argc, char **argv)
{
    const std::map<std::string, std::function<void()>> scenarios = {
        {"launches", run_launches},
        {"graph", run_graph},
        {"graph-copies", run_graph_copies},
        {"windows", [] { run_windows(false); }},
        {"graph-windows", [] { run_windows(true); }},
        {"resets", run_resets},
        {"forks", run_forks},
        {"quick-exit", run_quick_exit},
        {"tour", run_tour},
        {"devices", run_devices},
        {"exit", [] { run_unfinished(false); }},
        {"kill", [] { run_unfinished(true); }},
        {"cost", run_cost},
        {"branches", [] { run_branches(200); }},
        {"faster-branches", [] { run_branches(50); }},
    };
    std::string name = argc > 1 ? argv[1] : "";
    if (scenarios.count(name)) {
        scenarios.at(name)();
    } else if (name == "soak" && argc == 5) {
        run_soak(std::stoll(argv[2]), std::stod(argv[3]), std::stoul(argv[4]));
    } else {
        fprintf(stderr, "usage: %s ", argv[0]);
        for (const auto &scenario : scenarios)
            fprintf(stderr, "%s|", scenario.first.c_str());
        fputs("soak KERNELS SECONDS POOL\n", stderr);
        return 2;
    }
    return 0;
}
