/* What `cutrace hang` found, for people and for scripts. */
#pragma once

#include "analysis/attribution/attribution.h"
#include "commands/hang/hang.h"
#include "output/sheet.h"

extern const struct column hang_columns[];

void hang_write(struct document *document, const struct run *run, const struct hang *hang,
                struct attribution *attribution);
