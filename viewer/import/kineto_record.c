#include "kineto_record.h"

#include <string.h>

#include "decimal.h"

#define AS_KEY(field, place, key) [FIELD_##field] = {key, sizeof(key) - 1, PLACE_##place},
static const struct key {
    const char *text;
    size_t length;
    enum kineto_place place;
} keys[FIELDS_END] = {KINETO_FIELDS(AS_KEY)};

/* An open-addressed index of `keys`. A trace has millions of them, most of no interest. */
static uint8_t slots[1024];

static size_t first_slot(enum kineto_place place, const unsigned char *key, size_t length)
{
    return (length * 67 + key[0] * 13U + key[length - 1] * 5U + place) % sizeof slots;
}

__attribute__((constructor)) static void index_keys(void)
{
    for (enum kineto_field field = FIELD_NONE + 1; field < FIELDS_END; field++) {
        const struct key *key = &keys[field];
        size_t slot = first_slot(key->place, (const unsigned char *)key->text, key->length);

        while (slots[slot])
            slot = (slot + 1) % sizeof slots;
        slots[slot] = field;
    }
}

enum kineto_field field_for_key(enum kineto_place place, const unsigned char *key, size_t length)
{
    if (!length)
        return FIELD_NONE;
    for (size_t slot = first_slot(place, key, length); slots[slot];
         slot = (slot + 1) % sizeof slots) {
        const struct key *known = &keys[slots[slot]];
        if (known->length == length && known->place == place &&
            memcmp(known->text, key, length) == 0)
            return slots[slot];
    }
    return FIELD_NONE;
}

void record_set(struct kineto_record *record, enum kineto_field field, const void *text,
                size_t length)
{
    struct value *value = &record->values[field];

    if (length >= value->capacity) {
        value->capacity = length + 64;
        value->text = g_realloc(value->text, value->capacity);
    }
    memcpy(value->text, text, length);
    value->text[length] = '\0';
    value->length = length;
    record->present |= (unsigned __int128)1 << field;
}

void record_clear(struct kineto_record *record)
{
    for (enum kineto_field field = FIELD_NONE; field < FIELDS_END; field++)
        g_free(record->values[field].text);
}

bool record_number(const struct kineto_record *record, enum kineto_field field, int scale,
                   int64_t *value)
{
    return record_has(record, field) &&
           decimal_parse(record->values[field].text, record->values[field].length, scale, value);
}
