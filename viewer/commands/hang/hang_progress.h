/* How far each process got. For hang.c. */
#pragma once

#include "commands/hang/hang.h"

/* Reads the run, and fills in all that concerns NCCL calls and unfinished launches. */
void hang_count_progress(struct hang *hang, struct run *run);
