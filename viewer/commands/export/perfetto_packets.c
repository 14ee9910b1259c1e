#include "commands/export/perfetto_packets.h"

#include <string.h>

#include "commands/export/protobuf.h"

/* Field numbers, each named for its message. */
enum {
    TRACE_PACKET = 1,
    PACKET_TIME = 8,
    PACKET_SEQUENCE = 10,
    PACKET_EVENT = 11,
    PACKET_INTERNED = 12,
    PACKET_FLAGS = 13,
    PACKET_TRACK = 60,
    TRACK_UUID = 1,
    TRACK_NAME = 2,
    TRACK_OF_PROCESS = 3,
    TRACK_OF_THREAD = 4,
    TRACK_PARENT = 5,
    TRACK_OF_COUNTER = 8,
    OWNER_PID = 1, /* of a process or a thread */
    PROCESS_NAME = 6,
    THREAD_ID = 2,
    THREAD_NAME = 5,
    COUNTER_UNIT = 3,
    EVENT_CATEGORY = 3,
    EVENT_ANNOTATION = 4,
    EVENT_TYPE = 9,
    EVENT_NAME = 10,
    EVENT_TRACK = 11,
    EVENT_VALUE = 30,
    EVENT_FLOW = 47,
    EVENT_ENDING_FLOW = 48,
    ANNOTATION_KEY = 1,
    ANNOTATION_NUMBER = 4,
    ANNOTATION_TEXT = 17,
    INTERNED_ID = 1,
    INTERNED_TEXT = 2,
};

enum {
    THE_SEQUENCE = 1,
    STATE_CLEARED = 1,
    STATE_NEEDED = 2,
    UNIT_BYTES = 3,
    MAX_INTERNED_BYTES = 16 << 20, /* then interning starts afresh */
    BYTES_PER_ENTRY = 64,
    RECENT_BITS = 10,
    BATCH_BYTES = 64 << 10,
};

enum pool {
    CATEGORIES,
    NAMES,
    KEYS,
    TEXTS,
    POOLS
};

/* In InternedData. */
static const unsigned pool_fields[POOLS] = {
    [CATEGORIES] = 1, [NAMES] = 2, [KEYS] = 3, [TEXTS] = 29};

struct pool_entry {
    const char *text;
    guint id;
};

struct packets {
    FILE *stream;
    GString *out, *interned;
    size_t packet, event; /* where the open messages began */
    uint64_t track_count;
    GHashTable *pools[POOLS];
    GHashTable *stacks; /* ids in TEXTS, by the caller's ids */
    size_t pool_bytes;
    /* By a hash of the caller's address for a text, which spares hashing the text itself. */
    struct pool_entry recent[POOLS][1 << RECENT_BITS];
};

static void begin_packet(struct packets *packets)
{
    packets->packet = proto_begin(packets->out, TRACE_PACKET);
    proto_int(packets->out, PACKET_SEQUENCE, THE_SEQUENCE);
}

static void flush(struct packets *packets)
{
    fwrite_unlocked(packets->out->str, 1, packets->out->len, packets->stream);
    g_string_truncate(packets->out, 0);
}

static void end_packet(struct packets *packets)
{
    proto_end(packets->out, packets->packet);
    if (packets->out->len >= BATCH_BYTES)
        flush(packets);
}

static void clear_state(struct packets *packets)
{
    for (enum pool pool = 0; pool < POOLS; pool++)
        g_hash_table_remove_all(packets->pools[pool]);
    g_hash_table_remove_all(packets->stacks);
    memset(packets->recent, 0, sizeof packets->recent);
    packets->pool_bytes = 0;
    begin_packet(packets);
    proto_int(packets->out, PACKET_FLAGS, STATE_CLEARED);
    end_packet(packets);
}

struct packets *packets_new(FILE *stream)
{
    struct packets *packets = g_new0(struct packets, 1);

    packets->stream = stream;
    packets->out = g_string_new(NULL);
    packets->interned = g_string_new(NULL);
    for (enum pool pool = 0; pool < POOLS; pool++)
        packets->pools[pool] = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    packets->stacks = g_hash_table_new(NULL, NULL);
    clear_state(packets);
    return packets;
}

void packets_free(struct packets *packets)
{
    flush(packets);
    for (enum pool pool = 0; pool < POOLS; pool++)
        g_hash_table_unref(packets->pools[pool]);
    g_hash_table_unref(packets->stacks);
    g_string_free(packets->out, TRUE);
    g_string_free(packets->interned, TRUE);
    g_free(packets);
}

static void describe_owner(GString *out, const struct perfetto_track *track)
{
    bool is_thread = track->kind == TRACK_THREAD;
    size_t owner = proto_begin(out, is_thread ? TRACK_OF_THREAD : TRACK_OF_PROCESS);

    proto_int(out, OWNER_PID, track->pid);
    if (is_thread)
        proto_int(out, THREAD_ID, track->thread & INT32_MAX);
    if (*track->name)
        proto_text(out, is_thread ? THREAD_NAME : PROCESS_NAME, track->name);
    proto_end(out, owner);
}

uint64_t packets_track(struct packets *packets, const struct perfetto_track *track)
{
    GString *out = packets->out;

    begin_packet(packets);
    size_t descriptor = proto_begin(out, PACKET_TRACK);
    proto_int(out, TRACK_UUID, (int64_t)++packets->track_count);
    if (track->parent)
        proto_int(out, TRACK_PARENT, (int64_t)track->parent);
    if (track->kind == TRACK_PROCESS || track->kind == TRACK_THREAD)
        describe_owner(out, track);
    else
        proto_text(out, TRACK_NAME, track->name);
    if (track->kind == TRACK_BYTES) {
        size_t counter = proto_begin(out, TRACK_OF_COUNTER);
        proto_int(out, COUNTER_UNIT, UNIT_BYTES);
        proto_end(out, counter);
    }
    proto_end(out, descriptor);
    end_packet(packets);
    return packets->track_count;
}

void packets_event(struct packets *packets, enum track_event type, uint64_t track, int64_t time)
{
    GString *out = packets->out;

    if (packets->pool_bytes > MAX_INTERNED_BYTES)
        clear_state(packets);
    begin_packet(packets);
    proto_int(out, PACKET_TIME, time);
    proto_int(out, PACKET_FLAGS, STATE_NEEDED);
    packets->event = proto_begin(out, PACKET_EVENT);
    proto_int(out, EVENT_TYPE, type);
    proto_int(out, EVENT_TRACK, (int64_t)track);
}

void packets_send(struct packets *packets)
{
    proto_end(packets->out, packets->event);
    if (packets->interned->len) {
        size_t interned = proto_begin(packets->out, PACKET_INTERNED);
        g_string_append_len(packets->out, packets->interned->str, (gssize)packets->interned->len);
        proto_end(packets->out, interned);
        g_string_truncate(packets->interned, 0);
    }
    end_packet(packets);
}

static struct pool_entry find_or_add(struct packets *packets, enum pool pool, const char *text)
{
    void *copy, *known;

    if (g_hash_table_lookup_extended(packets->pools[pool], text, &copy, &known))
        return (struct pool_entry){copy, GPOINTER_TO_UINT(known)};

    guint id = g_hash_table_size(packets->pools[pool]) + 1;
    g_hash_table_insert(packets->pools[pool], copy = g_strdup(text), GUINT_TO_POINTER(id));
    packets->pool_bytes += strlen(text) + BYTES_PER_ENTRY;

    size_t entry = proto_begin(packets->interned, pool_fields[pool]);
    proto_int(packets->interned, INTERNED_ID, id);
    proto_text(packets->interned, INTERNED_TEXT, text);
    proto_end(packets->interned, entry);
    return (struct pool_entry){copy, id};
}

static int64_t intern(struct packets *packets, enum pool pool, const char *text)
{
    size_t slot = (uintptr_t)text * UINT64_C(0x9e3779b97f4a7c15) >> (64 - RECENT_BITS);
    struct pool_entry *recent = &packets->recent[pool][slot];

    if (!recent->text || strcmp(recent->text, text) != 0)
        *recent = find_or_add(packets, pool, text);
    return recent->id;
}

void packets_name(struct packets *packets, const char *category, const char *name)
{
    proto_int(packets->out, EVENT_CATEGORY, intern(packets, CATEGORIES, category));
    proto_int(packets->out, EVENT_NAME, intern(packets, NAMES, name));
}

void packets_value(struct packets *packets, int64_t value)
{
    proto_int(packets->out, EVENT_VALUE, value);
}

void packets_flow(struct packets *packets, uint64_t id, bool ends_here)
{
    proto_fixed64(packets->out, ends_here ? EVENT_ENDING_FLOW : EVENT_FLOW, id);
}

static void annotate(struct packets *packets, const char *key, unsigned field, int64_t value)
{
    size_t annotation = proto_begin(packets->out, EVENT_ANNOTATION);

    proto_int(packets->out, ANNOTATION_KEY, intern(packets, KEYS, key));
    proto_int(packets->out, field, value);
    proto_end(packets->out, annotation);
}

void packets_number(struct packets *packets, const char *key, int64_t value)
{
    annotate(packets, key, ANNOTATION_NUMBER, value);
}

void packets_text(struct packets *packets, const char *key, const char *text)
{
    if (text && *text)
        annotate(packets, key, ANNOTATION_TEXT, intern(packets, TEXTS, text));
}

bool packets_stack(struct packets *packets, int64_t id, const char *text)
{
    void *interned = g_hash_table_lookup(packets->stacks, GSIZE_TO_POINTER(id));

    if (!interned && text) {
        interned = GSIZE_TO_POINTER(intern(packets, TEXTS, text));
        g_hash_table_insert(packets->stacks, GSIZE_TO_POINTER(id), interned);
    }
    if (interned)
        annotate(packets, "stack", ANNOTATION_TEXT, (int64_t)GPOINTER_TO_SIZE(interned));
    return interned;
}
