#include "catalog.h"

#include <string.h>

/* One table: entries by id, and an open-addressed index from content to id. */
struct intern_table {
    size_t entry_size;
    uint8_t *entries; /* rows, or pointers to text */
    uint32_t *hashes;
    uint16_t *depths;
    uint32_t *index; /* twice `capacity` long; 0 is a free slot, since id 0 is never indexed */
    uint32_t size, capacity;
    size_t bytes;
};

struct catalog {
    struct intern_table tables[DEFINITIONS_END];
    GStringChunk *text;
    size_t table_bytes, bytes;
    bool overflowed;
};

enum {
    INDEX_BYTES_PER_ENTRY = 14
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

/* Rows are wide and come often, so here no multiplication waits for another. */
static uint32_t hash_row(const uint64_t *words, size_t size)
{
    uint64_t sum = 0, factor = UINT64_C(0x9e3779b97f4a7c15);

    for (size_t i = 0; i < size / sizeof *words; i++, factor += UINT64_C(0xc2b2ae3d27d4eb4e)) {
        uint64_t product = words[i] * factor;
        sum += product ^ product >> 29;
    }
    return sum * factor >> 32;
}

static uint32_t index_mask(const struct intern_table *interned)
{
    return 2 * interned->capacity - 1;
}

static void index_insert(struct intern_table *interned, uint32_t id)
{
    uint32_t slot = interned->hashes[id] & index_mask(interned);

    while (interned->index[slot])
        slot = (slot + 1) & index_mask(interned);
    interned->index[slot] = id;
}

static void table_grow(struct intern_table *interned)
{
    interned->capacity = MAX(2 * interned->capacity, 64);
    interned->entries = g_realloc_n(interned->entries, interned->capacity, interned->entry_size);
    interned->hashes = g_renew(uint32_t, interned->hashes, interned->capacity);
    interned->depths = g_renew(uint16_t, interned->depths, interned->capacity);
    g_free(interned->index);
    interned->index = g_new0(uint32_t, 2 * (size_t)interned->capacity);
    for (uint32_t id = 1; id < interned->size; id++)
        index_insert(interned, id);
}

static uint32_t table_add(struct catalog *catalog, struct intern_table *interned, const void *entry,
                          uint32_t hash, uint16_t depth)
{
    if (interned->size == interned->capacity)
        table_grow(interned);

    uint32_t id = interned->size++;
    memcpy(interned->entries + id * interned->entry_size, entry, interned->entry_size);
    interned->hashes[id] = hash;
    interned->depths[id] = depth;
    interned->bytes += interned->entry_size + INDEX_BYTES_PER_ENTRY;
    catalog->bytes += interned->entry_size + INDEX_BYTES_PER_ENTRY;
    if (id)
        index_insert(interned, id);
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
        struct intern_table *interned = &catalog->tables[table];
        interned->entry_size = table == TABLE_STRING ? sizeof empty : row_size(table);
        table_add(catalog, interned, table == TABLE_STRING ? (const void *)&empty : zeros, 0, 0);
    }
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    for (enum table table = TABLE_STRING; table < DEFINITIONS_END; table++) {
        g_free(catalog->tables[table].entries);
        g_free(catalog->tables[table].hashes);
        g_free(catalog->tables[table].depths);
        g_free(catalog->tables[table].index);
    }
    g_string_chunk_free(catalog->text);
    g_free(catalog);
}

static string_id intern_valid_text(struct catalog *catalog, const char *text, size_t length,
                                   size_t limit)
{
    struct intern_table *interned = &catalog->tables[TABLE_STRING];
    uint32_t hash = hash_text(text, length), mask = index_mask(interned), id;

    for (uint32_t slot = hash & mask; (id = interned->index[slot]); slot = (slot + 1) & mask) {
        const char *known = catalog_text(catalog, id);
        if (interned->hashes[id] == hash && strncmp(known, text, length) == 0 && !known[length])
            return id;
    }
    if (interned->bytes > limit)
        return 0;

    const char *copy = g_string_chunk_insert_len(catalog->text, text, (gssize)length);
    interned->bytes += length + 1;
    catalog->bytes += length + 1;
    return table_add(catalog, interned, &copy, hash, 0);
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

static unsigned depth_of(const struct intern_table *interned, enum table table, const int64_t *row)
{
    unsigned depth = 0;

    for (const struct reference *ref = schema_of(table)->references; ref->table; ref++)
        if (ref->table == table)
            depth = MAX(depth, interned->depths[row[ref->column]]);
    return depth + 1;
}

int64_t catalog_intern(struct catalog *catalog, enum table table, const void *row)
{
    struct intern_table *interned = &catalog->tables[table];
    uint32_t hash = hash_row(row, interned->entry_size), mask = index_mask(interned), id;

    for (uint32_t slot = hash & mask; (id = interned->index[slot]); slot = (slot + 1) & mask)
        if (interned->hashes[id] == hash &&
            memcmp(catalog_row(catalog, table, id), row, interned->entry_size) == 0)
            return id;
    if (memcmp(interned->entries, row, interned->entry_size) == 0)
        return 0;

    unsigned depth = depth_of(interned, table, row);
    if (interned->bytes <= catalog->table_bytes && depth <= TRACE_MAX_DEPTH)
        return table_add(catalog, interned, row, hash, depth);

    catalog->overflowed = true;
    return table == TABLE_STACK || table == TABLE_SCOPE ? *(const int64_t *)row : 0;
}

const void *catalog_row(const struct catalog *catalog, enum table table, int64_t id)
{
    const struct intern_table *interned = &catalog->tables[table];
    return interned->entries + id * interned->entry_size;
}

const char *catalog_text(const struct catalog *catalog, string_id id)
{
    return *(const char *const *)catalog_row(catalog, TABLE_STRING, id);
}

size_t catalog_size(const struct catalog *catalog, enum table table)
{
    return catalog->tables[table].size;
}

size_t catalog_bytes(const struct catalog *catalog)
{
    return catalog->bytes;
}

bool catalog_overflowed(const struct catalog *catalog)
{
    return catalog->overflowed;
}

struct catalog_copier {
    const struct catalog *from;
    struct catalog *to;
    size_t limit;
    bool refused;
    GArray *copies[DEFINITIONS_END]; /* of uint32_t, by id in `from`; 0 until copied */
};

struct catalog_copier *catalog_copier_new(const struct catalog *from, struct catalog *to)
{
    struct catalog_copier *copier = g_new0(struct catalog_copier, 1);

    copier->from = from;
    copier->to = to;
    copier->limit = SIZE_MAX;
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

size_t catalog_copier_set_limit(struct catalog_copier *copier, size_t bytes)
{
    size_t previous = copier->limit;

    copier->limit = bytes;
    return previous;
}

bool catalog_copier_refused(const struct catalog_copier *copier)
{
    return copier->refused;
}

size_t catalog_copier_bytes(const struct catalog_copier *copier)
{
    return copier->to->bytes;
}

/* Recurses no deeper than TRACE_MAX_DEPTH allows a chain to be. */
__attribute__((noinline)) static int64_t copy_afresh(struct catalog_copier *copier,
                                                     enum table table, int64_t id)
{
    GArray *copies = copier->copies[table];
    int64_t copy, row[SCHEMA_MAX_COLUMNS];

    if (copier->to->bytes > copier->limit) {
        copier->refused = true;
        return 0;
    }
    if (table == TABLE_STRING) {
        copy = catalog_string(copier->to, catalog_text(copier->from, id), -1);
    } else {
        memcpy(row, catalog_row(copier->from, table, id), row_size(table));

        size_t limit = catalog_copier_set_limit(copier, SIZE_MAX); /* a chain is copied whole */
        catalog_copy_references(copier, table, row);
        copier->limit = limit;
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
        if (columns[ref->column])
            columns[ref->column] = catalog_copy(copier, ref->table, columns[ref->column]);
}
