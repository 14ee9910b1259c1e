#include "commands/html/page.h"

#include <malloc.h>

#include "cli/steps_text.h"
#include "commands/advise/advise_print.h"
#include "commands/html/document.h"
#include "commands/html/sections.h"
#include "commands/html/texts.h"
#include "commands/summary/summary_print.h"
#include "output/warnings.h"

static void write_facts(struct page *page, const struct page_options *options)
{
    struct json *json = page->document.json;
    const struct run *run = page->run;

    json_text(json, "command", options->command);
    json_text(json, "first_process", run_process(run, 0)->label);
    json_int(json, "start_ns", run->start);
    json_bool(json, "filtered", run->filtered);
}

static void write_advice(struct page *page, const struct advice *advice)
{
    json_begin_object(page->document.json, "advice");
    advice_write_verdict(&page->document, advice);
    advice_write_findings(&page->document, advice, false);
    json_end_object(page->document.json);
}

/* Or what the threads of one reading freed would add to the peak of the next. */
static void release_freed_memory(void)
{
    malloc_trim(0);
}

static bool write_data(struct page *page, const struct page_options *options, GError **error)
{
    struct json *json = page->document.json;
    struct summary *summary = summarise_and_advise(page->input);

    json_begin_object(json, NULL);
    write_facts(page, options);
    steps_text_write_overview(&page->document, page->input);
    summary_write_overview(&page->document, page->run, summary);
    page_write_flames(page); /* before the table that needs the breakdown which they find */
    release_freed_memory();

    /* Tables go early, so that theirs are not the names left out of a full page. */
    bool done = page_write_tables(page, summary, error);
    if (done) {
        write_advice(page, summary->advice);
        page_write_memory(page);
        release_freed_memory();
        page_write_timeline(page, summary, options->max_slices);
        release_freed_memory();
        page_write_critical_path(page);
        page_texts_write(page->texts, json);
        warnings_of_run(json, page->run);
    }
    json_end_object(json);
    summary_free(summary);
    return done;
}

bool page_write(FILE *stream, struct input *input, const struct page_options *options,
                GError **error)
{
    g_autoptr(KernelClasses) kernel_classes = kernel_classes_new(input->run);
    g_autofree char *data = NULL;
    size_t size = 0;
    FILE *memory = open_memstream(&data, &size);

    if (!memory)
        g_error("out of memory");

    struct page page = {
        .document = {FORMAT_JSON, .stream = memory, .json = json_new(memory, JSON_COMPACT)},
        .input = input,
        .run = input->run,
        .attribution = input_attribution(input),
        .kernel_classes = kernel_classes,
        .texts = page_texts_new(),
    };
    bool done = write_data(&page, options, error);

    page_texts_free(page.texts);
    json_free(page.document.json);
    fclose(memory);
    if (done)
        html_write_document(stream, data, size);
    return done;
}
