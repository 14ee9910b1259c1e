#include "reports/memory/memory.h"

#include "commands/html/sections.h"

enum {
    SLICES = 600,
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

static void write_account(struct page *page, const struct memory_account *account)
{
    struct json *json = page->document.json;

    json_begin_object(json, NULL);
    json_text(json, "device",
              account->device < 0 ? "Host" : run_device(page->run, account->device)->label);
    json_text(json, "process", page->run->processes->len > 1 ? account->process->label : NULL);
    json_bool(json, "of_framework", account->of_framework);
    json_bool(json, "is_lower_bound", account->is_lower_bound);
    json_int(json, "peak_time", account->peak.time);
    json_int(json, "peak", account->peak.allocated);
    json_int(json, "peak_reserved", account->peak_reserved);
    write_series(json, account->series);
    json_end_object(json);
}

void page_write_memory(struct page *page)
{
    struct json *json = page->document.json;
    g_autoptr(GPtrArray) accounts = memory_accounts(page->run, input_steps(page->input), SLICES);

    for (guint i = accounts->len; i-- > 0;) {
        const struct memory_account *account = accounts->pdata[i];
        if (account->device < 0 && account->peak.allocated < NOTABLE_HOST_BYTES)
            g_ptr_array_remove_index(accounts, i);
    }
    json_begin_object(json, "memory");
    json_int(json, "count", accounts->len);
    json_begin_array(json, "accounts");
    for (guint i = 0; i < MIN(accounts->len, MOST_CHARTS); i++)
        write_account(page, accounts->pdata[i]);
    json_end_array(json);
    json_end_object(json);
}
