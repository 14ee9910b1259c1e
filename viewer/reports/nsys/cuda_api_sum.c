#include "cli/listing.h"
#include "run/events.h"

struct api_pass {
    const struct run *run;
    struct tally *tally;
};

static void sum_batch(const struct batch *batch, void *data)
{
    const struct api_pass *pass = data;

    for (size_t i = 0; i < batch->count; i++) {
        bool is_poll = batch->table == TABLE_POLL;
        string_id name = is_poll ? batch->poll[i].name : batch->call[i].name;
        struct samples *samples =
            tally_at(pass->tally, batch->worker, TALLY_KEY(run_text(pass->run, name)));

        if (is_poll)
            samples->unmeasured_count += poll_call_count(&batch->poll[i]);
        else
            stats_add(&samples->stats, batch->call[i].duration);
    }
}

static bool write_calls(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    struct run *run = request->run;
    g_autoptr(Tally) tally = tally_new(&tally_of_samples, TALLY_CAP, run->workers);

    run_scan(run, &(struct query){.events = CALL_EVENTS | POLL_EVENTS}, sum_batch,
             &(struct api_pass){run, tally});

    g_autoptr(GArray) rows = listing_rows(run, tally, 1);
    double whole = listing_total(rows);
    struct sheet *sheet = listing_begin(request, "total_ns");
    for (guint i = 0; i < rows->len; i++) {
        const struct listed *row = listed_at(rows, i);
        const struct samples *samples = row->value;
        sheet_add(sheet,
                  (struct cell[]){TIME_CELLS(samples, whole), cell_text(row->key.part[0].text)});
    }
    listing_end(request, sheet, rows->len, "CUDA calls");
    return true;
}

static const struct column columns[] = {
    TIME_COLUMNS("Num Calls"),
    {"name", "Name", COLUMN_TEXT, SHOW_ALWAYS},
    {0},
};

static const struct report cuda_api_sum = {
    .name = "cuda_api_sum",
    .summary = "Host time by CUDA call",
    .group = REPORTS_NSYS,
    .order = 10,
    .columns = {columns},
    .write = write_calls,
};
REGISTER_REPORT(cuda_api_sum);
