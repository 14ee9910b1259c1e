/* What the fuzz targets share. A broken promise aborts. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What is left of an input. Past its end, it reads as zeros. */
struct tape {
    const uint8_t *at, *end;
};

static inline bool tape_has_more(const struct tape *tape)
{
    return tape->at < tape->end;
}

uint8_t tape_byte(struct tape *tape);
uint64_t tape_varint(struct tape *tape);
int64_t tape_svarint(struct tape *tape);

/* A varint, then that many bytes. */
struct tape tape_field(struct tape *tape);

/* A private directory, emptied by this call and removed at exit. */
const char *scratch_begin(void);

/* Writes a file in it, and returns the path for g_free(). */
char *scratch_write(const char *name, const void *bytes, size_t size);

/* Aborts unless the trace is whole and every block of it reads. */
void require_sound_trace(const char *path);

/* Runs one of the viewer's commands or reports on a run, with a format and a filter. Each of the
 * low three bytes of `choice` picks one of those. */
void view_run(const char *path, uint32_t choice);

/* Imports a foreign file. What that writes must be sound, and is then viewed. */
void import_and_view(const void *bytes, size_t size);
