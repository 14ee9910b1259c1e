/* Where one minor version of CPython keeps what we read. scripts/python-layouts takes the values
 * from its headers. Most are offsets, which are 0 where the version has no such member. */
#pragma once

#include <stdint.h>

/* The same in every version. */
enum {
    OBJECT_TYPE = sizeof(void *),
    OBJECT_HEAD_SIZE = 2 * sizeof(void *),
    OBJECT_LENGTH = OBJECT_HEAD_SIZE,
    INSTRUCTION_SIZE = 2,
};

enum opcode_role {
    OPCODE_EXTENDS_ARGUMENT = 'E',
    OPCODE_FOR = 'F',
    OPCODE_WITH = 'W',
    OPCODE_JUMPS_TO = 'A',
    OPCODE_JUMPS_BACK = 'B',
    OPCODE_OPAQUE = 'X', /* a debugger or the JIT has put it in the real one's place */
};

/* For the sampler. These move between patch releases from 3.13, which is when the interpreter began
 * to publish them: from then on, those that are marked say where in _Py_DebugOffsets to look. */
struct runtime_layout {
    uint32_t finalizing, interpreters; /* marked; in the runtime. The main interpreter comes next */
    uint32_t gil;                      /* marked; in the runtime, or from 3.12 the interpreter */
    uint32_t gc, collecting;           /* marked; in the interpreter, and in that */
    uint32_t gil_holder, gil_locked;
    uint32_t gil_cond; /* the first of two conditions and two mutexes, whose sizes are libc's */
};

struct python_layout {
    uint16_t minor;

    uint16_t thread_next, thread_id, thread_frame, thread_cframe, thread_status;
    uint16_t status_active; /* a mask: the thread holds the GIL */
    uint16_t cframe_frame, cframe_previous;

    uint16_t frame_head_size, frame_previous, frame_code, frame_position, frame_owner;
    uint16_t frame_is_entry, frame_locals, frame_values;
    uint16_t owner_generator, owner_first_shim; /* values of frame_owner */
    uint16_t reference_tags;                    /* low bits of a frame's references */

    uint16_t code_size, code_name, code_file, code_lines, code_first_line, code_version;
    uint16_t code_first_traceable, code_instructions, code_handlers, code_local_count, code_flags;

    uint16_t text_hash, text_state, text_kind_mask, text_compact_mask, text_ascii_mask;
    uint16_t text_ascii_data, text_data;
    uint16_t bytes_hash, bytes_data;
    uint16_t type_instance_size;

    struct runtime_layout runtime;

    uint16_t values_per_loop; /* that a `for` keeps on the value stack */
    char opcode_roles[257];
    char opcode_caches[257]; /* as digits: how many words follow the instruction */

    /* What the interpreter's own _Py_DebugOffsets must say, for this layout to be trusted. */
    struct {
        uint16_t at, value;
    } published[20];
};

/* In a header, so that the walk can be compiled for each with its offsets as constants. */
static const struct python_layout python_layouts[] = {
#include "layouts.inc"
};
