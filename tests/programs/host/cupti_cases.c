/* Programs that meet CUPTI's and NVTX's known quirks, or that use CUPTI themselves. */
#include <cupti.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <unistd.h>

#include "../../simulator/simulator.h"
#include "scenario.h"

enum {
    BYTES = 1 << 20,
    LONGER_THAN_A_PAUSE_US = 700000 /* for which CUPTI is switched off between windows */
};

static NOINLINE cudaGraphExec_t capture_graph(cudaStream_t stream)
{
    static const char kernel = 0;
    char *memory;
    cudaGraph_t graph;
    cudaGraphExec_t executable;

    cudaMalloc((void **)&memory, 2 * (size_t)BYTES);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    cudaMemsetAsync(memory, 0, BYTES, stream);
    cudaMemcpyAsync(memory + BYTES, memory, BYTES, cudaMemcpyDeviceToDevice, stream);
    cudaMemcpyAsync(memory, memory + BYTES, BYTES, cudaMemcpyDeviceToDevice, stream);
    cudaLaunchKernel(&kernel, (dim3){1, 1, 1}, (dim3){1, 1, 1}, NULL, 0, stream);
    cudaStreamEndCapture(stream, &graph);
    REQUIRE(cudaGraphInstantiate(&executable, graph, 0) == cudaSuccess);
    return executable;
}

/* Replays a graph once before, and once in, each of so many ranges called "window". */
static void graph_windows(char **arguments)
{
    cudaStream_t stream;

    cudaStreamCreate(&stream);
    cudaGraphExec_t graph = capture_graph(stream);
    for (long i = 0; i < number(arguments[0]); i++) {
        usleep(i ? LONGER_THAN_A_PAUSE_US : 0);
        cudaGraphLaunch(graph, stream);
        nvtxRangePushA("window");
        cudaGraphLaunch(graph, stream);
        cudaStreamSynchronize(stream);
        nvtxRangePop();
    }
}

static void lend(uint8_t **buffer, size_t *size, size_t *max_records)
{
    *buffer = calloc(1, *size = 1 << 16);
    *max_records = 0;
}

static void count(UNUSED CUcontext context, UNUSED uint32_t stream, uint8_t *buffer,
                  UNUSED size_t size, size_t used)
{
    printf("%zu records\n", used / sizeof(CUpti_ActivityKernel10));
    free(buffer);
}

static void ignore(UNUSED void *data, UNUSED CUpti_CallbackDomain domain,
                   UNUSED CUpti_CallbackId id, UNUSED const void *details)
{
}

static void launch_and_wait(long launches)
{
    launch(launches);
    cudaDeviceSynchronize();
}

/* As a program that links libcupti would reach it, or else as one that uses dlsym() would. */
#define CUPTI(name)                                                                 \
    ((__typeof__(name) *)(is_linked ? dlvsym(RTLD_DEFAULT, #name, "libcupti.so.13") \
                                    : dlsym(library, #name)))

/* Takes "linked" or "dlsym", and then what to do between the first 10 launches and the last 30. */
static void other_client(char **arguments)
{
    bool is_linked = strcmp(*arguments, "linked") == 0;
    void *library = dlopen("libcupti.so.13", RTLD_NOW | RTLD_GLOBAL);
    CUpti_SubscriberHandle subscriber;

    launch_and_wait(10);
    while (*++arguments) {
        if (strcmp(*arguments, "subscribe") == 0) {
            printf("subscribe %d\n", CUPTI(cuptiSubscribe)(&subscriber, ignore, NULL));
        } else if (strcmp(*arguments, "profile") == 0) {
            CUPTI(cuptiActivityRegisterCallbacks)(lend, count);
            launch_and_wait(20);
            CUPTI(cuptiActivityFlushAll)(0);
        } else if (strcmp(*arguments, "finalize") == 0) {
            CUPTI(cuptiFinalize)();
        } else if (strcmp(*arguments, "pause") == 0) {
            usleep(LONGER_THAN_A_PAUSE_US);
        } else {
            REQUIRE(dlopen(*arguments, RTLD_NOW));
        }
    }
    launch_and_wait(30);
}

/* Both majors are loaded before CUDA starts, the older first. */
static void two_cuptis(UNUSED char **arguments)
{
    REQUIRE(dlopen("libcupti.so.12", RTLD_NOW) && dlopen("libcupti.so.13", RTLD_NOW));
    launch_and_wait(1);
}

/* Fires the callbacks of a driver call that the simulator does not have. */
static void rare_calls(UNUSED char **arguments)
{
    static const CUpti_CallbackId ids[] = {CUPTI_DRIVER_TRACE_CBID_cuLaunchGridAsync,
                                           CUPTI_DRIVER_TRACE_CBID_cuMemPrefetchBatchAsync_ptsz,
                                           CUPTI_DRIVER_TRACE_CBID_cuStreamWaitValue32};
    void *library;
    const struct sim_driver *driver = sim_load_driver(&library);

    launch_and_wait(1);
    for (size_t i = 0; i < sizeof ids / sizeof *ids; i++) {
        struct sim_call call = {.domain = CUPTI_CB_DOMAIN_DRIVER_API, .id = ids[i], .name = "rare"};
        driver->enter(&call);
        driver->leave(&call, CUDA_ERROR_NOT_SUPPORTED);
    }
}

static void push_registered(nvtxDomainHandle_t domain, const char *name)
{
    nvtxEventAttributes_t event = {.version = NVTX_VERSION,
                                   .size = sizeof event,
                                   .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                   .message.registered = nvtxDomainRegisterStringA(domain, name)};
    nvtxDomainRangePushEx(domain, &event);
}

/* As XLA does, with four strings for each instruction. */
static void many_strings(UNUSED char **arguments)
{
    nvtxDomainHandle_t domain = nvtxDomainCreateA("TSL");
    char text[4000];

    for (int i = 0; i < 4 * 12000; i++) {
        snprintf(text, sizeof text, "%-*d", i % 4 ? 100 : 3000, i);
        nvtxDomainRegisterStringA(domain, text);
    }
    domain = nvtxDomainCreateA("later");
    push_registered(domain, "Thunk:#hlo_op=fusion#");
    nvtxDomainRangePop(domain);
}

static void payload_ranges(UNUSED char **arguments)
{
    nvtxRangePushA("outer");
    nvtxRangePushPayload(NULL, NULL, 0);
    nvtxRangePop();
    nvtxRangePushA("inner");
    nvtxRangePopPayload(NULL, NULL, 0);
    nvtxMarkA("last");
    nvtxRangePop();
}

/* Two kernels before there is managed memory. Then three in a range called "window", and one more.
 */
static void managed_memory(UNUSED char **arguments)
{
    void *memory;

    launch_and_wait(2);
    REQUIRE(cudaMallocManaged(&memory, BYTES, cudaMemAttachGlobal) == cudaSuccess);
    nvtxRangePushA("window");
    launch_and_wait(3);
    nvtxRangePop();
    launch_and_wait(1);
}

SCENARIOS(SCENARIO(managed_memory), SCENARIO(graph_windows), SCENARIO(other_client),
          SCENARIO(two_cuptis), SCENARIO(rare_calls), SCENARIO(many_strings),
          SCENARIO(payload_ranges))
