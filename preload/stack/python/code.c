#include "code.h"

#include "memory.h"
#include "options/trigger.h"

/* Reads an object's contents a character at a time. */
struct table_reader {
    bool carefully, failed;
    struct contents rest;
    const char *at, *end;
    struct object_copy copy;
};

static bool has_more(struct table_reader *cursor)
{
    size_t size = cursor->rest.size < sizeof cursor->copy ? cursor->rest.size : sizeof cursor->copy;

    if (cursor->at != cursor->end)
        return true;
    if (!size || cursor->failed)
        return false;
    cursor->end = cursor->at = view(cursor->carefully, cursor->rest.address, size, &cursor->copy);
    if ((cursor->failed = !cursor->at))
        return false;
    cursor->end += size;
    cursor->rest.address += size;
    cursor->rest.size -= size;
    return true;
}

/* 0 past the end. */
static uint32_t take(struct table_reader *cursor)
{
    union {
        uint8_t narrow;
        uint16_t middle;
        uint32_t wide;
    } unit;
    unsigned width = cursor->rest.width;

    if (!has_more(cursor))
        return 0;
    memcpy(&unit, cursor->at, width);
    cursor->at += width;
    return width == 1 ? unit.narrow : width == 2 ? unit.middle : unit.wide;
}

static void open_cursor(struct table_reader *cursor, bool carefully, struct contents contents)
{
    cursor->carefully = carefully;
    cursor->failed = contents.width != 1 && contents.width != 2 && contents.width != 4;
    cursor->rest = contents;
    cursor->at = cursor->end = NULL;
}

/* A file name's undecodable bytes, which Python keeps as surrogates, become bytes again. */
static char *append_utf8(char *out, uint32_t point)
{
    if ((point && point < 0x80) || (point >= 0xdc80 && point <= 0xdcff)) {
        *out++ = (char)point;
        return out;
    }
    if (!point || (point >= 0xd800 && point <= 0xdfff) || point > 0x10ffff)
        point = 0xfffd;

    int following = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    *out++ = (char)(0xff80 >> following | point >> 6 * following);
    while (following--)
        *out++ = (char)(0x80 | (point >> 6 * following & 0x3f));
    return out;
}

static int read_text(uintptr_t member, bool carefully, char text[PYTHON_TEXT_SIZE])
{
    struct table_reader cursor;
    const char *pointer = view(carefully, member, sizeof member, &cursor.copy);
    char *out = text;

    if (!pointer)
        return -1;
    open_cursor(&cursor, carefully, text_contents(&python.layout, carefully, word_at(pointer, 0)));
    while (has_more(&cursor) && out + 4 + sizeof "..." <= text + PYTHON_TEXT_SIZE)
        out = append_utf8(out, take(&cursor));
    out = stpcpy(out, has_more(&cursor) ? "..." : "");
    return cursor.failed ? -1 : out - text;
}

int code_name(const struct python_frame *frame, bool carefully, char name[PYTHON_TEXT_SIZE])
{
    return read_text(frame->code + python.layout.code_name, carefully, name);
}

int code_file(const struct python_frame *frame, bool carefully, char file[PYTHON_TEXT_SIZE])
{
    return read_text(frame->code + python.layout.code_file, carefully, file);
}

/* In 3.10: pairs of a length in bytes and a change of line. */
static int line_from_pairs(struct table_reader *table, int64_t line, int32_t position)
{
    for (int64_t end = 0; has_more(table);) {
        end += take(table);

        int8_t change = (int8_t)take(table);
        line += change == INT8_MIN ? 0 : change;
        if (end > (int64_t)position * INSTRUCTION_SIZE)
            return change == INT8_MIN ? 0 : line;
    }
    return 0;
}

static int32_t take_signed_varint(struct table_reader *table)
{
    uint32_t value = 0, byte = 0x40;

    for (unsigned shift = 0; byte & 0x40 && shift < 32; shift += 6) {
        byte = take(table);
        value |= (byte & 0x3f) << shift;
    }
    return value & 1 ? -(int32_t)(value >> 1) : (int32_t)(value >> 1);
}

/* From 3.11: entries whose first byte, the only one with the top bit, holds a form and a length. */
static int line_from_locations(struct table_reader *table, int64_t line, int32_t position)
{
    enum {
        SAME_LINE = 10,
        TWO_LINES_ON = 12,
        NO_LINE = 15
    };

    for (int64_t end = 0; has_more(table);) {
        uint32_t byte = take(table), form = byte >> 3 & 0xf;

        if (!(byte & 0x80))
            continue;
        if (form > SAME_LINE && form < NO_LINE)
            line += form <= TWO_LINES_ON ? (int32_t)form - SAME_LINE : take_signed_varint(table);
        end += (byte & 7) + 1;
        if (end > position)
            return form == NO_LINE ? 0 : line;
    }
    return 0;
}

int code_line(const struct python_frame *frame, bool carefully)
{
    const struct python_layout *layout = &python.layout;
    struct table_reader table;
    const char *code = view(carefully, frame->code, layout->code_size, &table.copy);

    if (!code)
        return -1;

    int line = int_at(code, layout->code_first_line);
    open_cursor(&table, carefully,
                bytes_contents(&python.layout, carefully, word_at(code, layout->code_lines)));
    if (frame->position >= 0)
        line = layout->minor == 10 ? line_from_pairs(&table, line, frame->position)
                                   : line_from_locations(&table, line, frame->position);
    return table.failed ? -1 : line > 0 ? line : 0;
}

bool code_name_matches(const char *pattern, const char *name)
{
    const char *dot = strrchr(pattern, '.');

    /* There a name does not say what class it is in. */
    if (python.layout.minor == 10 && dot)
        pattern = dot + 1;
    for (; !trigger_matches(pattern, name, ""); name = dot + 1)
        if (!(dot = strchr(name, '.')))
            return false;
    return true;
}
