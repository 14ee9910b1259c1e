/* The terminal on standard output, taken over. It is put back as it was when the program leaves,
 * is interrupted or is suspended. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct fullscreen_size {
    size_t columns, lines;
};

bool fullscreen_is_possible(void);
void fullscreen_enter(void);
void fullscreen_leave(void);

struct fullscreen_size fullscreen_size(void);

/* Replaces what is shown by as much of `text` as fits. Lines that are not indented are bold. */
void fullscreen_show(const char *text);

/* Returns early for a key or a new size. False if the user wants to quit. */
bool fullscreen_wait(int64_t nanoseconds);
