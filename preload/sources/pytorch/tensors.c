/* Wrappers for what PyTorch's caching allocator tells its profiler, whether or not that is on. */
#include "environment.h"
#include "library.h"
#include "send.h"
#include "stack/stack.h"

/* c10::Device */
struct torch_device {
    int8_t type, index;
};

enum {
    TORCH_DEVICE_CUDA = 1
};

EXPORT void wrap_report_memory(void *address, int64_t bytes, size_t allocated, size_t reserved,
                               struct torch_device device) __asm__(SYMBOL_REPORT_MEMORY);
EXPORT void
wrap_report_out_of_memory(int64_t bytes, size_t allocated, size_t reserved,
                          struct torch_device device) __asm__(SYMBOL_REPORT_OUT_OF_MEMORY);

/* A GPU's memory comes from CUDA, so by now the session has started if it ever will. */
static bool is_wanted(struct torch_device device)
{
    return device.type == TORCH_DEVICE_CUDA && session->channel &&
           settings.options.trace & TRACE_TENSORS;
}

/* Tensors are followed between windows too, so that a window knows who holds what it begins with.
 */
static ALWAYS_INLINE void send_tensor(struct tensor_record tensor, const void *frame)
{
    struct thread *thread = thread_enter(NEED_RING);

    if (unlikely(!thread))
        return send_count_drop_anywhere();

    bool outside = atomic_load_explicit(&thread->channel->holds, memory_order_relaxed);
    if (unlikely(outside) && session_has_failed())
        return thread_leave(thread);
    if (!outside || tensor.bytes > 0)
        stack_capture_lines(thread, frame, &tensor.origin);

    struct tensor_record *record = send_reserve(thread, RECORD_TENSOR, sizeof *record);
    if (likely(record)) {
        send_fill(&record->header, &tensor, sizeof tensor);
        send_commit(thread, &record->header, thread_ticks(thread));
    } else {
        send_count_drop_anywhere();
    }
    thread_leave(thread);
}

HOT void wrap_report_memory(void *address, int64_t bytes, size_t allocated, size_t reserved,
                            struct torch_device device)
{
    __typeof__(wrap_report_memory) *real =
        pytorch_function(PYTORCH_REPORT_MEMORY, __builtin_return_address(0));

    if (is_wanted(device))
        send_tensor((struct tensor_record){.address = (uintptr_t)address,
                                           .bytes = bytes,
                                           .total_allocated = (int64_t)allocated,
                                           .total_reserved = (int64_t)reserved,
                                           .device = device.index},
                    __builtin_frame_address(0));
    if (real)
        real(address, bytes, allocated, reserved, device);
}

void wrap_report_out_of_memory(int64_t bytes, size_t allocated, size_t reserved,
                               struct torch_device device)
{
    __typeof__(wrap_report_out_of_memory) *real =
        pytorch_function(PYTORCH_REPORT_OUT_OF_MEMORY, __builtin_return_address(0));

    if (is_wanted(device))
        send_tensor((struct tensor_record){.bytes = bytes,
                                           .total_allocated = (int64_t)allocated,
                                           .total_reserved = (int64_t)reserved,
                                           .device = device.index,
                                           .is_refused = true},
                    __builtin_frame_address(0));
    if (real)
        real(bytes, allocated, reserved, device);
}
