/* Allocated memory over time, drawn for a terminal. */
#pragma once

#include <stdio.h>

#include "analysis/memory/usage.h"

/* A few lines of bars, from 0 up to the peak. The account's series must not be empty. */
void memory_chart_print(FILE *stream, const struct memory_usage *usage);
