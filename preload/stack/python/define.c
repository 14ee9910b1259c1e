#include "define.h"

#include "send.h"

_Static_assert(NATIVE_FRAME_SLOTS + PYTHON_FRAME_SLOTS <= FRAME_SLOTS, "the collector has room");

void python_begin_stack(struct thread *thread)
{
    struct python_definitions *definitions = &thread->python.definitions;

    if (definitions->count + STACK_MAX_PYTHON > PYTHON_FRAME_SLOTS * 7 / 8) {
        memset(definitions->ids, 0, sizeof definitions->ids);
        definitions->count = 0;
    }
}

static bool send_frame(struct thread *thread, uint16_t slot, const struct python_frame *frame,
                       bool carefully)
{
    struct python_definitions *scratch = &thread->python.definitions;
    int name_length = code_name(frame, carefully, scratch->name);
    int file_length = code_file(frame, carefully, scratch->file);
    int line = code_line(frame, carefully);

    if (name_length < 0 || file_length < 0 || line < 0)
        return false;

    struct python_frame_record *record =
        send_reserve(thread, RECORD_PYTHON_FRAME, sizeof *record + name_length + file_length + 2);
    if (!record)
        return false;
    record->header.slot = slot;
    record->line = line;
    memcpy(record->names, scratch->name, name_length + 1);
    memcpy(record->names + name_length + 1, scratch->file, file_length + 1);
    send_commit(thread, &record->header, 0);
    return true;
}

uint16_t python_frame_slot(struct thread *thread, const struct python_stack *stack, size_t index)
{
    struct python_definitions *definitions = &thread->python.definitions;
    const struct python_frame *frame = &stack->frames[index];
    uint64_t id = frame->id | 1;
    size_t at = (id >> 32) % PYTHON_FRAME_SLOTS;

    while (definitions->ids[at] && definitions->ids[at] != id)
        at = (at + 1) % PYTHON_FRAME_SLOTS;
    if (!definitions->ids[at]) {
        if (!send_frame(thread, NATIVE_FRAME_SLOTS + at, frame, stack->may_change))
            return 0;
        definitions->ids[at] = id;
        definitions->count++;
    }
    return NATIVE_FRAME_SLOTS + at;
}
