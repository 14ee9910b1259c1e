#include "catalog.h"

#include <string.h>

/* One table: entries by id, and an open-addressed index from content to id. */
struct shelf {
    size_t entry_size;
    uint8_t *entries; /* rows, or pointers to text */
    uint32_t *hashes;
    uint16_t *depths;
    uint32_t *index; /* twice `capacity` long; 0 is a free slot, since id 0 is never indexed */
    uint32_t size, capacity;
    size_t bytes;
};

struct catalog {
    struct shelf shelves[DEFINITIONS_END];
    GStringChunk *text;
    size_t table_bytes;
    bool overflowed;
};

enum {
    BOOKKEEPING_BYTES = 14
};

static uint32_t hash_text(const char *bytes, size_t size)
{
    uint64_t hash = size, word;

    for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = (hash ^ word ^ (hash >> 29)) * UINT64_C(0x9e3779b97f4a7c15);
    }
    word = 0;
    memcpy(&word, bytes, size);
    return ((hash ^ word ^ (hash >> 29)) * UINT64_C(0x9e3779b97f4a7c15)) >> 32;
}

/* The collector interns two rows for every event, so here no multiplication waits for another. */
static uint32_t hash_row(const uint64_t *words, size_t size)
{
    uint64_t sum = 0, factor = UINT64_C(0x9e3779b97f4a7c15);

    for (size_t i = 0; i < size / sizeof *words; i++, factor += UINT64_C(0xc2b2ae3d27d4eb4e)) {
        uint64_t product = words[i] * factor;
        sum += product ^ product >> 29;
    }
    return sum * factor >> 32;
}

static uint32_t index_mask(const struct shelf *shelf)
{
    return 2 * shelf->capacity - 1;
}

static void index_insert(struct shelf *shelf, uint32_t id)
{
    uint32_t slot = shelf->hashes[id] & index_mask(shelf);

    while (shelf->index[slot])
        slot = (slot + 1) & index_mask(shelf);
    shelf->index[slot] = id;
}

static void shelf_grow(struct shelf *shelf)
{
    shelf->capacity = MAX(2 * shelf->capacity, 64);
    shelf->entries = g_realloc_n(shelf->entries, shelf->capacity, shelf->entry_size);
    shelf->hashes = g_renew(uint32_t, shelf->hashes, shelf->capacity);
    shelf->depths = g_renew(uint16_t, shelf->depths, shelf->capacity);
    g_free(shelf->index);
    shelf->index = g_new0(uint32_t, 2 * (size_t)shelf->capacity);
    for (uint32_t id = 1; id < shelf->size; id++)
        index_insert(shelf, id);
}

static uint32_t shelf_add(struct shelf *shelf, const void *entry, uint32_t hash, uint16_t depth)
{
    if (shelf->size == shelf->capacity)
        shelf_grow(shelf);

    uint32_t id = shelf->size++;
    memcpy(shelf->entries + id * shelf->entry_size, entry, shelf->entry_size);
    shelf->hashes[id] = hash;
    shelf->depths[id] = depth;
    shelf->bytes += shelf->entry_size + BOOKKEEPING_BYTES;
    if (id)
        index_insert(shelf, id);
    return id;
}

struct catalog *catalog_new(size_t table_bytes)
{
    static const int64_t zeros[SCHEMA_MAX_COLUMNS];
    static const char *const empty = "";
    struct catalog *catalog = g_new0(struct catalog, 1);

    catalog->table_bytes = table_bytes;
    catalog->text = g_string_chunk_new(1 << 16);
    for (enum table table = TABLE_STRING; table < DEFINITIONS_END; table++) {
        struct shelf *shelf = &catalog->shelves[table];
        shelf->entry_size = table == TABLE_STRING ? sizeof empty : row_size(table);
        shelf_add(shelf, table == TABLE_STRING ? (const void *)&empty : zeros, 0, 0);
    }
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    for (enum table table = TABLE_STRING; table < DEFINITIONS_END; table++) {
        g_free(catalog->shelves[table].entries);
        g_free(catalog->shelves[table].hashes);
        g_free(catalog->shelves[table].depths);
        g_free(catalog->shelves[table].index);
    }
    g_string_chunk_free(catalog->text);
    g_free(catalog);
}

static string_id intern_valid_text(struct catalog *catalog, const char *text, size_t length,
                                   size_t limit)
{
    struct shelf *shelf = &catalog->shelves[TABLE_STRING];
    uint32_t hash = hash_text(text, length), mask = index_mask(shelf), id;

    for (uint32_t slot = hash & mask; (id = shelf->index[slot]); slot = (slot + 1) & mask) {
        const char *known = catalog_text(catalog, id);
        if (shelf->hashes[id] == hash && strncmp(known, text, length) == 0 && !known[length])
            return id;
    }
    if (shelf->bytes > limit)
        return 0;

    const char *copy = g_string_chunk_insert_len(catalog->text, text, (gssize)length);
    shelf->bytes += length + 1;
    return shelf_add(shelf, &copy, hash, 0);
}

string_id catalog_string(struct catalog *catalog, const char *text, gssize length)
{
    size_t size = length >= 0 ? (size_t)length : text ? strlen(text) : 0;
    g_autofree char *repaired = NULL;

    if (size == 0)
        return 0;
    if (size > TRACE_MAX_TEXT || !g_utf8_validate_len(text, size, NULL)) {
        text = repaired = g_utf8_make_valid(text, (gssize)MIN(size, TRACE_MAX_TEXT + 4));
        size = strlen(repaired);
        if (size > TRACE_MAX_TEXT)
            size = g_utf8_prev_char(repaired + TRACE_MAX_TEXT + 1) - repaired;
    }

    string_id id = intern_valid_text(catalog, text, size, catalog->table_bytes);
    if (id)
        return id;
    catalog->overflowed = true;
    return intern_valid_text(catalog, CATALOG_OTHER, strlen(CATALOG_OTHER), SIZE_MAX);
}

static unsigned depth_of(const struct shelf *shelf, enum table table, const int64_t *row)
{
    unsigned depth = 0;

    for (const struct reference *ref = schema_of(table)->references; ref->table; ref++)
        if (ref->table == table)
            depth = MAX(depth, shelf->depths[row[ref->column]]);
    return depth + 1;
}

int64_t catalog_intern(struct catalog *catalog, enum table table, const void *row)
{
    struct shelf *shelf = &catalog->shelves[table];
    uint32_t hash = hash_row(row, shelf->entry_size), mask = index_mask(shelf), id;

    for (uint32_t slot = hash & mask; (id = shelf->index[slot]); slot = (slot + 1) & mask)
        if (shelf->hashes[id] == hash &&
            memcmp(catalog_row(catalog, table, id), row, shelf->entry_size) == 0)
            return id;
    if (memcmp(shelf->entries, row, shelf->entry_size) == 0)
        return 0;

    unsigned depth = depth_of(shelf, table, row);
    if (shelf->bytes <= catalog->table_bytes && depth <= TRACE_MAX_DEPTH)
        return shelf_add(shelf, row, hash, depth);

    catalog->overflowed = true;
    return table == TABLE_STACK || table == TABLE_SCOPE ? *(const int64_t *)row : 0;
}

const void *catalog_row(const struct catalog *catalog, enum table table, int64_t id)
{
    const struct shelf *shelf = &catalog->shelves[table];
    return shelf->entries + id * shelf->entry_size;
}

const char *catalog_text(const struct catalog *catalog, string_id id)
{
    return *(const char *const *)catalog_row(catalog, TABLE_STRING, id);
}

size_t catalog_size(const struct catalog *catalog, enum table table)
{
    return catalog->shelves[table].size;
}

size_t catalog_bytes(const struct catalog *catalog)
{
    size_t bytes = 0;

    for (enum table table = TABLE_STRING; table < DEFINITIONS_END; table++)
        bytes += catalog->shelves[table].bytes;
    return bytes;
}

bool catalog_overflowed(const struct catalog *catalog)
{
    return catalog->overflowed;
}

struct catalog_copier {
    const struct catalog *from;
    struct catalog *to;
    GArray *copies[DEFINITIONS_END]; /* of uint32_t, by id in `from`; 0 until copied */
};

struct catalog_copier *catalog_copier_new(const struct catalog *from, struct catalog *to)
{
    struct catalog_copier *copier = g_new0(struct catalog_copier, 1);

    copier->from = from;
    copier->to = to;
    for (enum table table = TABLE_STRING; table < DEFINITIONS_END; table++)
        copier->copies[table] = g_array_new(FALSE, TRUE, sizeof(uint32_t));
    return copier;
}

void catalog_copier_free(struct catalog_copier *copier)
{
    if (!copier)
        return;
    for (enum table table = TABLE_STRING; table < DEFINITIONS_END; table++)
        g_array_unref(copier->copies[table]);
    g_free(copier);
}

/* Recurses no deeper than TRACE_MAX_DEPTH allows a chain to be. */
__attribute__((noinline)) static int64_t copy_afresh(struct catalog_copier *copier,
                                                     enum table table, int64_t id)
{
    GArray *copies = copier->copies[table];
    int64_t copy, row[SCHEMA_MAX_COLUMNS];

    if (table == TABLE_STRING) {
        copy = catalog_string(copier->to, catalog_text(copier->from, id), -1);
    } else {
        memcpy(row, catalog_row(copier->from, table, id), row_size(table));
        catalog_copy_references(copier, table, row);
        copy = catalog_intern(copier->to, table, row);
    }
    if (id >= copies->len)
        g_array_set_size(copies, catalog_size(copier->from, table));
    g_array_index(copies, uint32_t, id) = copy;
    return copy;
}

int64_t catalog_copy(struct catalog_copier *copier, enum table table, int64_t id)
{
    const GArray *copies = copier->copies[table];
    int64_t copy = id < copies->len ? g_array_index(copies, uint32_t, id) : 0;

    return copy || !id ? copy : copy_afresh(copier, table, id);
}

void catalog_copy_references(struct catalog_copier *copier, enum table table, void *row)
{
    int64_t *columns = row;

    for (const struct reference *ref = schema_of(table)->references; ref->table; ref++)
        columns[ref->column] = catalog_copy(copier, ref->table, columns[ref->column]);
}
