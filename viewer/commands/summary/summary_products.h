/* The summary's line on matrix products. It says nothing of a run that has none. */
#pragma once

#include "cli/input.h"
#include "output/sheet.h"

void summary_write_products(struct document *document, struct input *input);
