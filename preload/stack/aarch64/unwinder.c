/* Reads .eh_frame, for the two registers that a walk needs. libunwind 1.6, which Debian 12 and
 * Ubuntu 24.04 have, stops at any function that signs its return address. The formats are in
 * section 6.4 of DWARF 5, and "Exception Frames" in the Linux Standard Base. */
#include "stack/unwinder.h"

#ifdef __aarch64__

#include <string.h>
#include <sys/auxv.h>

#include "compiler.h"
#include "stack/modules.h"

enum {
    FP_REGISTER = 29,
    SP_REGISTER = 31,
    NO_REGISTER = -1,
    RECORD_SIZE = 16, /* a saved x29 and x30 */
};

enum instruction {
    CFA_NOP = 0x00,
    CFA_ADVANCE_LOC1 = 0x02,
    CFA_ADVANCE_LOC2,
    CFA_ADVANCE_LOC4,
    CFA_OFFSET_EXTENDED,
    CFA_RESTORE_EXTENDED,
    CFA_UNDEFINED,
    CFA_SAME_VALUE,
    CFA_REGISTER,
    CFA_REMEMBER_STATE,
    CFA_RESTORE_STATE,
    CFA_DEF_CFA,
    CFA_DEF_CFA_REGISTER,
    CFA_DEF_CFA_OFFSET,
    CFA_DEF_CFA_EXPRESSION,
    CFA_EXPRESSION,
    CFA_OFFSET_EXTENDED_SF,
    CFA_NEGATE_RA_STATE_WITH_PC = 0x2c,
    CFA_NEGATE_RA_STATE,
    /* These have an operand in their low six bits. */
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
};

/* A register's place is a multiple of 8 from the frame address, or one of these. */
enum {
    UNSAVED = 1,
    UNDEFINED,
    ELSEWHERE
};

struct row {
    int64_t base_register, offset; /* of the frame address */
    int64_t fp, ip;
};

struct reader {
    const uint8_t *at, *end;
};

/* Runs a function's instructions, up to the row for one address. */
struct interpreter {
    uint64_t code_unit, ip_register;
    int64_t data_unit;
    size_t address_size;
    bool has_augmentation;

    int64_t distance; /* in bytes of code, from the row to the address; negative once past it */
    struct row row, initial, remembered[4];
    size_t remembered_count;
};

/* 0 past the end. */
static uint64_t take(struct reader *reader, size_t size)
{
    uint64_t value = 0;

    if (reader->at + size <= reader->end)
        memcpy(&value, reader->at, size);
    reader->at += size;
    return value;
}

static int64_t take_leb128(struct reader *reader, bool is_signed)
{
    uint64_t value = 0, byte = 0x80;
    unsigned bits = 0;

    for (; byte & 0x80 && bits < 63; bits += 7)
        value |= ((byte = take(reader, 1)) & 0x7f) << bits;
    return (int64_t)(is_signed && byte & 0x40 ? value | UINT64_MAX << bits : value);
}

static int64_t take_unsigned(struct reader *reader)
{
    return take_leb128(reader, false);
}

static void skip_block(struct reader *reader)
{
    int64_t size = take_unsigned(reader);

    reader->at += size;
}

static struct reader open_entry(const uint8_t *entry)
{
    struct reader reader = {entry, entry + 4};

    reader.end += take(&reader, 4);
    return reader;
}

/* Of a pointer in this DW_EH_PE encoding. */
static size_t encoded_size(uint64_t encoding)
{
    return (encoding & 7) == 2 ? 2 : (encoding & 7) == 3 ? 4 : 8;
}

/* Leaves `common`, a CIE, at its instructions. */
static void read_common_entry(struct interpreter *state, struct reader *common)
{
    common->at += 5; /* its id and version */

    const char *augmentation = (const char *)common->at;
    common->at += strlen(augmentation) + 1;
    state->code_unit = take_unsigned(common);
    state->data_unit = take_leb128(common, true);
    state->ip_register = take_unsigned(common);
    state->address_size = sizeof(uintptr_t);
    if (!(state->has_augmentation = *augmentation == 'z'))
        return;

    struct reader data = *common;
    skip_block(common);
    take_unsigned(&data);
    for (const char *letter = augmentation + 1; *letter && strchr("LPR", *letter); letter++) {
        size_t size = encoded_size(take(&data, 1));
        if (*letter == 'P')
            data.at += size;
        else if (*letter == 'R')
            state->address_size = size;
    }
}

static void set_place(struct interpreter *state, uint64_t number, int64_t place)
{
    if (number == FP_REGISTER)
        state->row.fp = place;
    else if (number == state->ip_register)
        state->row.ip = place;
}

static void restore(struct interpreter *state, uint64_t number)
{
    set_place(state, number, number == FP_REGISTER ? state->initial.fp : state->initial.ip);
}

/* Those whose first operand is a register's number. */
static bool run_on_register(struct interpreter *state, struct reader *code, unsigned instruction)
{
    int64_t number = take_unsigned(code);

    switch (instruction) {
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_EXTENDED_SF:
        set_place(state, number,
                  take_leb128(code, instruction == CFA_OFFSET_EXTENDED_SF) * state->data_unit);
        return true;
    case CFA_RESTORE_EXTENDED:
        restore(state, number);
        return true;
    case CFA_UNDEFINED:
    case CFA_SAME_VALUE:
        set_place(state, number, instruction == CFA_UNDEFINED ? UNDEFINED : UNSAVED);
        return true;
    case CFA_REGISTER:
        take_unsigned(code);
        set_place(state, number, ELSEWHERE);
        return true;
    case CFA_EXPRESSION:
        skip_block(code);
        set_place(state, number, ELSEWHERE);
        return true;
    case CFA_DEF_CFA:
    case CFA_DEF_CFA_REGISTER:
        state->row.base_register = number;
        if (instruction == CFA_DEF_CFA)
            state->row.offset = take_unsigned(code);
        return true;
    default:
        return false;
    }
}

/* False if it is not one that compilers use for Arm. */
static bool run_instruction(struct interpreter *state, struct reader *code)
{
    unsigned byte = take(code, 1), operand = byte & 0x3f;

    switch (byte < CFA_ADVANCE_LOC ? byte : byte - operand) {
    case CFA_NOP:
    case CFA_NEGATE_RA_STATE: /* every return address is stripped, signed or not */
    case CFA_NEGATE_RA_STATE_WITH_PC:
        return true;
    case CFA_ADVANCE_LOC:
        state->distance -= (int64_t)(operand * state->code_unit);
        return true;
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        state->distance -= (int64_t)(take(code, 1 << (byte - CFA_ADVANCE_LOC1)) * state->code_unit);
        return true;
    case CFA_OFFSET:
        set_place(state, operand, take_unsigned(code) * state->data_unit);
        return true;
    case CFA_RESTORE:
        restore(state, operand);
        return true;
    case CFA_REMEMBER_STATE:
        if (state->remembered_count == COUNT_OF(state->remembered))
            return false;
        state->remembered[state->remembered_count++] = state->row;
        return true;
    case CFA_RESTORE_STATE:
        if (!state->remembered_count)
            return false;
        state->row = state->remembered[--state->remembered_count];
        return true;
    case CFA_DEF_CFA_OFFSET:
        state->row.offset = take_unsigned(code);
        return true;
    case CFA_DEF_CFA_EXPRESSION: /* as for a frame that holds SVE vectors */
        skip_block(code);
        state->row.base_register = NO_REGISTER;
        return true;
    default:
        return run_on_register(state, code, byte);
    }
}

static bool run(struct interpreter *state, struct reader code)
{
    while (code.at < code.end && state->distance >= 0)
        if (!run_instruction(state, &code))
            return false;
    return true;
}

/* .eh_frame_hdr, as linkers write it. Its offsets are from itself. */
struct frame_index {
    uint8_t encodings[4];
    int32_t section;
    uint32_t count;
    struct index_entry {
        int32_t function, description;
    } entries[];
};

/* The last function that begins at or before `offset`, or NULL. */
static const struct index_entry *find_function(const struct frame_index *index, intptr_t offset)
{
    if (!index || memcmp(index->encodings, "\x01\x1b\x03\x3b", sizeof index->encodings) != 0)
        return NULL;

    size_t low = 0;
    for (size_t high = index->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (index->entries[middle].function <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &index->entries[low - 1] : NULL;
}

static bool find_row(const struct frame_index *index, uintptr_t address, struct row *row)
{
    intptr_t offset = (intptr_t)(address - (uintptr_t)index);
    const struct index_entry *entry = find_function(index, offset);

    if (!entry)
        return false;

    struct interpreter state = {.distance = offset - entry->function,
                                .row = {.fp = UNSAVED, .ip = UNSAVED}};
    struct reader own = open_entry((const uint8_t *)index + entry->description);
    const uint8_t *link = own.at;
    struct reader common = open_entry(link - take(&own, 4));

    read_common_entry(&state, &common);
    own.at += state.address_size; /* where it begins, which the index has said */
    if ((uint64_t)state.distance >= take(&own, state.address_size) || !run(&state, common))
        return false;
    if (state.has_augmentation)
        skip_block(&own);
    state.initial = state.row;
    if (!run(&state, own))
        return false;
    *row = state.row;
    return true;
}

/* The kernel's way back from a handler has no unwind information, and is known by its code. */
static bool returns_from_signal(const struct loaded_module *module, uintptr_t address)
{
    static const uint32_t code[] = {0xd2801168, 0xd4000001}; /* mov x8, SYS_rt_sigreturn; svc 0 */

    return module->start == getauxval(AT_SYSINFO_EHDR) && address + sizeof code <= module->end &&
           memcmp((const void *)(address & -sizeof *code), code, sizeof code) == 0;
}

static bool is_offset(int64_t value)
{
    return value % 8 == 0 && value == (int32_t)value;
}

struct unwind_rule unwinder_rule(struct thread *thread, const struct loaded_module *module,
                                 uintptr_t return_address)
{
    struct row row;

    (void)thread;
    if (returns_from_signal(module, return_address))
        return (struct unwind_rule){.kind = RULE_SIGNAL};
    if (!find_row(module->frame_index, return_address - 1, &row))
        return FRAME_POINTER_RULE;
    if (row.ip == UNDEFINED)
        return (struct unwind_rule){.kind = RULE_OUTERMOST};
    /* A rule takes 0 to mean unsaved, but libffi puts its frame address at the record itself. */
    int64_t shift = row.fp == 0 ? RECORD_SIZE : 0;
    row.offset += shift;
    row.fp = row.fp == UNSAVED ? 0 : row.fp - shift;
    row.ip = row.ip == UNSAVED ? 0 : row.ip - shift;
    if ((row.base_register != SP_REGISTER && row.base_register != FP_REGISTER) ||
        !is_offset(row.offset) || !is_offset(row.fp) || !is_offset(row.ip))
        return FRAME_POINTER_RULE;
    return (struct unwind_rule){(int32_t)row.offset, (int32_t)row.fp, (int32_t)row.ip,
                                row.base_register == SP_REGISTER ? RULE_FROM_SP : RULE_FROM_FP, 0};
}

/* This unwinder needs no library and keeps nothing. */

static _Atomic bool is_wanted;

void unwinder_load(void)
{
    is_wanted = true;
}

HOT bool unwinder_is_loaded(void)
{
    return is_wanted;
}

void unwinder_forget_unloaded(void)
{
}

#endif
