#include "sample.h"

#include <pthread.h>

#include "compiler.h"
#include "memory.h"
#include "slot_cache.h"

enum {
    PAGE = 4096,
    ATTEMPTS = 6,
    CODES_PER_READ = 128,
    RESUMABLE_CODE = 0x2a0, /* CO_GENERATOR, CO_COROUTINE and CO_ASYNC_GENERATOR */
};

/* The kernel charges by the call and by the page. So a walk begins by copying, in one call, the
 * pages that the last one needed, which also makes it nearly one instant's view. */
static struct {
    size_t count;
    uintptr_t addresses[SAMPLE_PAGES];
    bool is_used[SAMPLE_PAGES];
    char bytes[SAMPLE_PAGES][PAGE];
} pages;

/* Innermost first, until their code has been read. */
static struct {
    size_t depth;
    bool cut;
    struct raw_frame {
        uintptr_t address, code, position;
    } frames[STACK_MAX_PYTHON];
} walked;

static pid_t own_pid; /* asking for it would double the system calls */

bool python_sample_prepare(void)
{
    char byte;

    own_pid = getpid();
    return peek((uintptr_t)&own_pid, &byte, sizeof byte);
}

static ssize_t peek_many(const struct iovec *to, const struct iovec *from, size_t from_count)
{
    return process_vm_readv(own_pid, to, 1, from, from_count, 0);
}

static struct iovec span_of(uintptr_t address, size_t size)
{
    return (struct iovec){(void *)address, size};
}

/* From 3.11 the runtime's own variable holds the main interpreter and its first thread. */
static bool is_in_runtime(uintptr_t address, size_t size)
{
    return size <= python.runtime_size && address - python.runtime <= python.runtime_size - size;
}

static bool read_uncached(uintptr_t address, void *into, size_t size)
{
    if (is_in_runtime(address, size))
        return memcpy(into, (const void *)address, size);
    return peek_many(&(struct iovec){into, size}, &(struct iovec){(void *)address, size}, 1) ==
           (ssize_t)size;
}

#define READ_INTO(variable, address) read_uncached(address, &(variable), sizeof(variable))

struct interpreter_sample python_sample_interpreter(void)
{
    const struct runtime_layout *layout = &python.runtime_layout;
    struct interpreter_sample sample = {0};
    uintptr_t finalizing, interpreter, holder;
    int32_t locked, collecting;

    if (!READ_INTO(finalizing, python.runtime + layout->finalizing) || finalizing ||
        !READ_INTO(interpreter, python.runtime + layout->interpreters + sizeof(void *)) ||
        !READ_INTO(collecting, interpreter + layout->gc + layout->collecting))
        return sample;
    sample.is_collecting = collecting == 1;
    sample.gil = (python.layout.minor < 12 ? python.runtime : interpreter) + layout->gil;
    sample.gil_end =
        sample.gil + layout->gil_cond + 2 * (sizeof(pthread_cond_t) + sizeof(pthread_mutex_t));
    if (READ_INTO(locked, sample.gil + layout->gil_locked) && locked == 1 &&
        READ_INTO(holder, sample.gil + layout->gil_holder) &&
        READ_INTO(sample.holder_pthread, holder + python.layout.thread_id))
        sample.holder = holder;
    return sample;
}

static void fetch_pages(const struct sampled_stack *sampled)
{
    struct iovec from[SAMPLE_PAGES];

    for (size_t i = 0; i < sampled->page_count; i++) {
        from[i] = span_of(pages.addresses[i] = sampled->pages[i], PAGE);
        pages.is_used[i] = false;
    }

    ssize_t size =
        peek_many(&(struct iovec){pages.bytes, sizeof pages.bytes}, from, sampled->page_count);
    pages.count = size > 0 ? (size_t)size / PAGE : 0;
}

static void remember_pages(struct sampled_stack *sampled)
{
    sampled->page_count = 0;
    for (size_t i = 0; i < pages.count; i++)
        if (pages.is_used[i])
            sampled->pages[sampled->page_count++] = pages.addresses[i];
}

static bool read_memory(uintptr_t address, void *into, size_t size)
{
    size_t offset = address % PAGE, index = 0;

    if (is_in_runtime(address, size))
        return read_uncached(address, into, size);
    if (offset + size > PAGE)
        return read_memory(address, into, PAGE - offset) &&
               read_memory(address + PAGE - offset, (char *)into + PAGE - offset,
                           offset + size - PAGE);
    while (index < pages.count && pages.addresses[index] != address - offset)
        index++;
    if (index == SAMPLE_PAGES)
        return read_uncached(address, into, size);
    if (index == pages.count) {
        if (!read_uncached(address - offset, pages.bytes[index], PAGE))
            return false;
        pages.addresses[pages.count++] = address - offset;
    }
    pages.is_used[index] = true;
    memcpy(into, pages.bytes[index] + offset, size);
    return true;
}

static uintptr_t read_word(uintptr_t address)
{
    uintptr_t word;

    return read_memory(address, &word, sizeof word) ? word : 0;
}

static uintptr_t code_of(uintptr_t reference)
{
    return reference & ~(uintptr_t)python.layout.reference_tags;
}

static bool walk_frames(uintptr_t state)
{
    const struct python_layout *layout = &python.layout;
    uintptr_t address = read_word(layout->thread_frame ? state + layout->thread_frame
                                                       : read_word(state + layout->thread_cframe) +
                                                             layout->cframe_frame);
    bool ends_in_generator = false;
    struct object_copy head;

    for (size_t steps = 0; address; address = word_at(head.bytes, layout->frame_previous)) {
        if (++steps > 4 * STACK_MAX_PYTHON || !read_memory(address, &head, layout->frame_head_size))
            return false;

        uint8_t owner = layout->frame_owner ? head.bytes[layout->frame_owner] : 0;
        ends_in_generator = layout->frame_owner && owner == layout->owner_generator;
        if (owner >= layout->owner_first_shim)
            continue;
        if ((walked.cut = walked.depth == STACK_MAX_PYTHON))
            return true;
        walked.frames[walked.depth++] =
            (struct raw_frame){address, code_of(word_at(head.bytes, layout->frame_code)),
                               word_at(head.bytes, layout->frame_position)};
    }
    return !ends_in_generator; /* which has just yielded, and forgotten its caller */
}

static int32_t position_of(const struct raw_frame *raw)
{
    uintptr_t start = raw->code + python.layout.code_instructions;

    return python.layout.frame_owner ? (int32_t)((intptr_t)(raw->position - start) >> 1)
                                     : (int32_t)raw->position;
}

/* Code that is still on the stack has not been freed, so these need no second look. */
static size_t count_unchanged_frames(const struct python_stack *last)
{
    size_t count = 0;

    for (; count < last->depth && count < walked.depth; count++) {
        const struct python_frame *frame = &last->frames[last->depth - 1 - count];
        const struct raw_frame *raw = &walked.frames[walked.depth - 1 - count];

        if (frame->address != raw->address || frame->code != raw->code ||
            frame->position != position_of(raw))
            break;
    }
    return count;
}

/* False if `code` is not that of a frame that has begun to run. */
static bool identify_frame(struct python_frame *frame, const struct raw_frame *raw,
                           const char *code)
{
    const struct python_layout *layout = &python.layout;
    int32_t position = position_of(raw);
    uint64_t version = layout->code_version ? (uint32_t)int_at(code, layout->code_version) : 0;
    uint64_t names = hash_mix(word_at(code, layout->code_name), word_at(code, layout->code_file));
    uint64_t lines = hash_mix(word_at(code, layout->code_lines),
                              version << 32 | (uint32_t)int_at(code, layout->code_first_line));

    *frame = (struct python_frame){.id = hash_mix(hash_mix(raw->code, position), names + lines),
                                   .address = raw->address,
                                   .code = raw->code,
                                   .position = position};
    if (word_at(code, OBJECT_TYPE) != python.code_type)
        return false;
    if (!layout->frame_owner)
        return raw != &walked.frames[walked.depth - 1] || walked.cut ||
               !(int_at(code, layout->code_flags) & RESUMABLE_CODE);
    return position >= -1 && position < (intptr_t)word_at(code, OBJECT_LENGTH);
}

static bool identify_frames(struct python_frame *frames, size_t first, size_t count)
{
    static char codes[CODES_PER_READ * sizeof(struct object_copy)];
    struct iovec from[CODES_PER_READ];
    const struct raw_frame *raw = &walked.frames[first];
    size_t size = python.layout.code_size;

    for (size_t i = 0; i < count; i++)
        from[i] = span_of(raw[i].code, size);
    if (peek_many(&(struct iovec){codes, sizeof codes}, from, count) != (ssize_t)(count * size))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!identify_frame(&frames[first + i], &raw[i], codes + i * size))
            return false;
    return true;
}

static bool resolve_frames(struct python_stack *stack)
{
    size_t kept = count_unchanged_frames(stack), fresh = walked.depth - kept;
    uint64_t hash = walked.cut;

    memmove(stack->frames + fresh, stack->frames + stack->depth - kept,
            kept * sizeof *stack->frames);
    stack->hash = stack->depth = 0;
    for (size_t done = 0, count; done < fresh; done += count) {
        count = fresh - done < CODES_PER_READ ? fresh - done : CODES_PER_READ;
        if (!identify_frames(stack->frames, done, count))
            return false;
    }
    for (size_t i = 0; i < walked.depth; i++)
        hash = hash_mix(hash, stack->frames[i].id);
    stack->depth = walked.depth;
    stack->cut = walked.cut;
    stack->may_change = true;
    stack->hash = walked.depth ? hash | 1 : 0;
    return true;
}

bool python_sample_stack(struct sampled_stack *sampled, uintptr_t state, uintptr_t pthread)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        walked.depth = 0;
        walked.cut = false;
        fetch_pages(sampled);

        bool is_whole = read_word(state + python.layout.thread_id) != pthread || walk_frames(state);
        if (is_whole || !attempt)
            remember_pages(sampled);
        if (is_whole && resolve_frames(&sampled->stack))
            return true;
    }
    return false;
}
