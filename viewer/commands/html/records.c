#include "commands/html/records.h"

#include <glib.h>

struct records {
    size_t size, cap;
    GPtrArray *in_order; /* GBytes */
    GHashTable *numbers;
};

struct records *records_new(size_t record_size, size_t cap)
{
    struct records *records = g_new(struct records, 1);
    g_autofree void *zeros = g_malloc0(record_size);

    *records = (struct records){record_size, cap,
                                g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref),
                                g_hash_table_new(g_bytes_hash, g_bytes_equal)};
    records_add(records, zeros);
    return records;
}

void records_free(struct records *records)
{
    g_hash_table_unref(records->numbers);
    g_ptr_array_unref(records->in_order);
    g_free(records);
}

int64_t records_add(struct records *records, const void *record)
{
    g_autoptr(GBytes) key = g_bytes_new(record, records->size);
    void *number = NULL;

    if (!g_hash_table_lookup_extended(records->numbers, key, NULL, &number) &&
        records->in_order->len < records->cap) {
        number = GUINT_TO_POINTER(records->in_order->len);
        g_hash_table_insert(records->numbers, key, number);
        g_ptr_array_add(records->in_order, g_steal_pointer(&key));
    }
    return GPOINTER_TO_UINT(number);
}

void records_write(const struct records *records, struct json *json, const char *key,
                   const char *const *fields)
{
    json_begin_object(json, key);
    for (size_t field = 0; fields[field]; field++) {
        json_begin_array(json, fields[field]);
        for (guint i = 0; i < records->in_order->len; i++) {
            const int64_t *record = g_bytes_get_data(records->in_order->pdata[i], NULL);
            json_int(json, NULL, record[field]);
        }
        json_end_array(json);
    }
    json_end_object(json);
}
