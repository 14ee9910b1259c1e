/* CUPTI's callbacks: the calls that no symbol shows, correlation ids, and the nodes of graphs. */
#pragma once

#include "library.h"

CUptiResult callbacks_subscribe(void);
