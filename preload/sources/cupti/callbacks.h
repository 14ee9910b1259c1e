/* CUPTI's callbacks: the calls that no symbol shows, correlation ids, and the nodes of graphs. */
#pragma once

#include "library.h"

/* If another tool holds CUPTI, and CUPTI tells which, its name is written to `holder`. */
CUptiResult callbacks_subscribe(char *holder, size_t size);
