/* For a copy of the program that only waits. Otherwise it would keep, for the whole run, all the
 * memory that the program has since freed or rewritten, such as a model loaded before CUDA began.
 */
#pragma once

/* Gives up the process's anonymous memory, all but that near the caller's frame. From
 * then on it may use nothing of libc but syscall(). Takes no lock. */
void discard_anonymous_memory(void);
