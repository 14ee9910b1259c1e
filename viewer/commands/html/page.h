/* The HTML report: one file that holds its own data, style and script.
 *
 * The data is one JSON object, deflated and in base64, which the scripts in this folder draw. No
 * text of the user's reaches the file in any other way. */
#pragma once

#include "analysis/kernel_class.h"
#include "cli/input.h"
#include "output/sheet.h"

struct page {
    struct document document; /* JSON; first, so that its sheets lead back here */
    struct input *input;
    struct run *run;
    struct attribution *attribution;
    struct kernel_classes *kernel_classes;
    struct page_texts *texts;
};

struct page_options {
    int64_t max_slices;
    const char *command; /* makes this report again, but for --from, --to and --output */
};

/* Reads the run, several times, and writes all of the file. */
bool page_write(FILE *stream, struct input *input, const struct page_options *options,
                GError **error);
