/* One frame of `cutrace top`. */
#pragma once

#include "analysis/attribution/attribution.h"
#include "commands/top/top.h"
#include "output/sheet.h"

extern const struct column top_kernel_columns[];

/* Its tables share `height` lines between them. */
void top_write(struct document *document, const struct run *run, const struct snapshot *snapshot,
               struct attribution *attribution, size_t height);
