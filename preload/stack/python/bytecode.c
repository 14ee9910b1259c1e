#include "bytecode.h"

#include "memory.h"

struct instruction {
    const uint8_t *bytes; /* of the whole function */
    int32_t count;
    int32_t start, end; /* with its prefixes and its cache */
    char role;
    int32_t argument;
};

static struct instruction before_first(const char *code)
{
    const struct python_layout *layout = &python.layout;

    if (layout->minor > 10)
        return (struct instruction){.bytes = (const uint8_t *)code + layout->code_instructions,
                                    .count = word_at(code, OBJECT_LENGTH)};

    struct contents bytes =
        bytes_contents(&python.layout, false, word_at(code, layout->code_instructions));
    return (struct instruction){.bytes = (const uint8_t *)bytes.address,
                                .count = bytes.size / INSTRUCTION_SIZE};
}

static bool advance(struct instruction *at)
{
    uint32_t argument = 0;

    for (at->start = at->end; at->end < at->count;) {
        const uint8_t *word = at->bytes + at->end * INSTRUCTION_SIZE;
        uint8_t opcode = word[0];

        argument = argument << 8 | word[1];
        at->argument = (int32_t)argument;
        at->role = python.layout.opcode_roles[opcode];
        at->end += 1 + python.layout.opcode_caches[opcode] - '0';
        if (at->role != OPCODE_EXTENDS_ARGUMENT)
            return true;
    }
    return false;
}

static int32_t earliest_reachable(const char *code, int32_t position)
{
    int32_t earliest = position, before;

    do {
        before = earliest;
        for (struct instruction at = before_first(code); advance(&at);) {
            int32_t target = at.role == OPCODE_JUMPS_BACK ? at.end - at.argument
                             : at.role == OPCODE_JUMPS_TO ? at.argument
                                                          : at.start;
            if (at.role == OPCODE_OPAQUE)
                return 0;
            if (at.end > earliest && target < earliest)
                earliest = target;
        }
    } while (earliest < before);
    return earliest;
}

static uint32_t take_varint(const uint8_t **at, const uint8_t *end)
{
    uint32_t value = 0;

    for (uint8_t byte = 0x40; byte & 0x40 && *at < end; value = value << 6 | (byte & 0x3f))
        byte = *(*at)++;
    return value;
}

/* How many values the `with` and `try` blocks around a position keep, from 3.11 on. */
static uint32_t values_kept_by_handler(const char *code, uint32_t position)
{
    if (!python.layout.code_handlers)
        return 0;

    struct contents table =
        bytes_contents(&python.layout, false, word_at(code, python.layout.code_handlers));
    for (const uint8_t *at = (const uint8_t *)table.address, *end = at + table.size; at < end;) {
        uint32_t start = take_varint(&at, end), length = take_varint(&at, end);

        take_varint(&at, end); /* where the handler is */
        uint32_t depth = take_varint(&at, end) >> 1;
        if (position - start < length)
            return depth;
    }
    return 0;
}

/* A running frame does not say how deep its value stack is, and what lies above is stale. */
static uint32_t values_of_loops(const char *code, int32_t position)
{
    uint32_t kept = 0, values = 0;

    for (struct instruction at = before_first(code); advance(&at) && at.end <= position;) {
        bool encloses = position - at.end < at.argument;

        if (at.role == OPCODE_OPAQUE)
            return 0;
        if (at.role == OPCODE_WITH && encloses) {
            kept++;
        } else if (at.role == OPCODE_FOR && encloses) {
            uint32_t below = values_kept_by_handler(code, at.start);
            values = kept = (below > kept ? below : kept) + python.layout.values_per_loop;
        }
    }
    return values;
}

struct loop_facts bytecode_loop_facts(const struct python_frame *frame)
{
    const char *code = (const char *)frame->code;

    return (struct loop_facts){earliest_reachable(code, frame->position),
                               values_of_loops(code, frame->position)};
}
