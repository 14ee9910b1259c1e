#include "content_hash.h"

#include "slot_cache.h"

enum {
    MAX_HASHED_BYTES = 16 << 20 /* a freed object can have any length */
};

static uint64_t hash_in_pieces(bool carefully, struct contents contents)
{
    struct object_copy copy;
    uint64_t hash = 0;

    for (size_t at = 0, size; at < contents.size && at < MAX_HASHED_BYTES; at += size) {
        size = contents.size - at > sizeof copy ? sizeof copy : contents.size - at;

        const char *bytes = view(carefully, contents.address + at, size, &copy);
        if (!bytes)
            break;
        hash = hash_mix(hash, hash_bytes(bytes, size));
    }
    return hash;
}

uint64_t content_hash_slowly(enum content_kind kind, bool carefully, uintptr_t object)
{
    bool is_text = kind == CONTENT_TEXT;
    struct contents contents = is_text ? text_contents(&python.layout, carefully, object)
                                       : bytes_contents(&python.layout, carefully, object);

    if (contents.hash != -1)
        return contents.hash;

    /* Python keeps the hash in the object, so this is paid once and forgotten when that is freed.
     * For a plain str or bytes it is arithmetic and one store of a value that every thread would
     * agree on, which needs no GIL. A subclass could run Python code. */
    if (!carefully && contents.width &&
        word_at((const char *)object, OBJECT_TYPE) ==
            (is_text ? python.text_type : python.bytes_type))
        return python.hash(object);
    return hash_in_pieces(carefully, contents);
}
