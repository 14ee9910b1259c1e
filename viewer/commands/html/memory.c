#include "analysis/memory/usage.h"

#include "commands/html/sections.h"

enum {
    MOST_CHARTS = 32,
    NOTABLE_HOST_BYTES = 1000000,
};

static void write_series(struct json *json, const GArray *series)
{
    json_begin_array(json, "series");
    for (guint i = 0; i < series->len; i++) {
        const struct memory_point *point = &g_array_index(series, struct memory_point, i);

        json_begin_array(json, NULL);
        json_int(json, NULL, point->time);
        json_int(json, NULL, point->allocated);
        json_int(json, NULL, point->reserved);
        json_end_array(json);
    }
    json_end_array(json);
}

static void write_usage(struct page *page, const struct memory_usage *usage)
{
    struct json *json = page->document.json;

    json_begin_object(json, NULL);
    json_text(json, "device",
              usage->device < 0 ? "Host" : run_device(page->run, usage->device)->label);
    json_text(json, "process", page->run->processes->len > 1 ? usage->process->label : NULL);
    json_bool(json, "of_framework", usage->of_framework);
    json_bool(json, "is_lower_bound", usage->is_lower_bound);
    json_int(json, "peak_time", usage->peak.time);
    json_int(json, "peak", usage->peak.allocated);
    json_int(json, "peak_reserved", usage->peak_reserved);
    write_series(json, usage->series);
    json_end_object(json);
}

void page_write_memory(struct page *page)
{
    struct json *json = page->document.json;
    const GPtrArray *all = input_memory(page->input);
    g_autoptr(GPtrArray) usages = g_ptr_array_new();

    /* A chart of tensors has what is reserved for them too. */
    for (guint i = 0; i < all->len; i++) {
        const struct memory_usage *usage = all->pdata[i];
        if (usage->device < 0 ? usage->peak.allocated >= NOTABLE_HOST_BYTES
                              : !memory_usage_backs_tensors(all, usage))
            g_ptr_array_add(usages, all->pdata[i]);
    }
    json_begin_object(json, "memory");
    json_int(json, "count", usages->len);
    json_begin_array(json, "accounts");
    for (guint i = 0; i < MIN(usages->len, MOST_CHARTS); i++)
        write_usage(page, usages->pdata[i]);
    json_end_array(json);
    json_end_object(json);
}
