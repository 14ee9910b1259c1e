/* The summary's line on matrix products. It says nothing of a run that has none. */
#pragma once

#include "analysis/products/product_sums.h"
#include "output/sheet.h"

void summary_write_products(struct document *document, const struct product_totals *totals);
