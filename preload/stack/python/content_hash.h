/* Hashes of the names and line tables that identify a code object before Python 3.12. */
#pragma once

#include "compiler.h"
#include "memory.h"

enum content_kind {
    CONTENT_TEXT,
    CONTENT_BYTES
};

uint64_t content_hash_slowly(enum content_kind kind, bool carefully, uintptr_t object);

static ALWAYS_INLINE uint64_t content_hash(const struct python_layout *layout,
                                           enum content_kind kind, bool carefully, uintptr_t object)
{
    size_t kept_at = kind == CONTENT_TEXT ? layout->text_hash : layout->bytes_hash;
    intptr_t kept = carefully ? -1 : (intptr_t)word_at((const char *)object, kept_at);

    return likely(kept != -1) ? (uint64_t)kept : content_hash_slowly(kind, carefully, object);
}
