/* Reads the interpreter's objects. Those of our own frames stay put while we are in a call, and are
 * read directly. Another thread's, or any that a signal has interrupted work on, can be half made
 * or freed; they are read `carefully`, through the kernel. */
#pragma once

#include <string.h>

#include "compiler.h"
#include "interpreter.h"
#include "stack/peek.h"

/* Enough for the head of a frame, a code object or a string. */
struct object_copy {
    char bytes[256];
};

/* The `size` bytes at `address`, in place or in `copy`. NULL if they are not there. */
static ALWAYS_INLINE const char *view(bool carefully, uintptr_t address, size_t size,
                                      struct object_copy *copy)
{
    if (!carefully)
        return (const char *)address;
    return size <= sizeof *copy && peek(address, copy, size) ? copy->bytes : NULL;
}

static inline uintptr_t word_at(const char *object, size_t offset)
{
    uintptr_t word;

    memcpy(&word, object + offset, sizeof word);
    return word;
}

static inline int32_t int_at(const char *object, size_t offset)
{
    int32_t value;

    memcpy(&value, object + offset, sizeof value);
    return value;
}

/* Where the contents of a str or bytes object are. */
struct contents {
    uintptr_t address;
    size_t size;
    unsigned width; /* of a character; 0 if the object could not be read */
    intptr_t hash;  /* Python's own, or -1 if it has never needed one */
};

static ALWAYS_INLINE struct contents bytes_contents(const struct python_layout *layout,
                                                    bool carefully, uintptr_t object)
{
    struct object_copy copy;
    const char *head = view(carefully, object, layout->bytes_data, &copy);

    if (!head)
        return (struct contents){0};
    return (struct contents){object + layout->bytes_data, word_at(head, OBJECT_LENGTH), 1,
                             (intptr_t)word_at(head, layout->bytes_hash)};
}

static ALWAYS_INLINE struct contents text_contents(const struct python_layout *layout,
                                                   bool carefully, uintptr_t object)
{
    struct object_copy copy;
    const char *head = view(carefully, object, layout->text_ascii_data, &copy);

    if (!head)
        return (struct contents){0};

    unsigned state = int_at(head, layout->text_state);
    unsigned width = (state & layout->text_kind_mask) >> __builtin_ctz(layout->text_kind_mask);
    struct contents text = {object + layout->text_data, width * word_at(head, OBJECT_LENGTH), width,
                            (intptr_t)word_at(head, layout->text_hash)};

    if (!(state & layout->text_compact_mask)) {
        head = view(carefully, text.address, sizeof text.address, &copy);
        if (!head)
            return (struct contents){0};
        text.address = word_at(head, 0);
    } else if (state & layout->text_ascii_mask) {
        text.address = object + layout->text_ascii_data;
    }
    return text;
}
