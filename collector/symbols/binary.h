/* Looks up addresses in one ELF file and its debug information. For one thread at a time. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct binary;

struct place {
    char *function; /* possibly mangled */
    char *file;
    int line;
};

/* A descriptor, or -1 if that is no regular file. */
int binary_open_file(const char *path);

/* Takes `fd`. NULL if it is no ELF file, or not the build that was loaded. Separate debug files are
 * sought by build id and by debug link, in `*debug_path` as libdw reads it. */
struct binary *binary_open(const char *path, int fd, const char *build_id, char **debug_path);
void binary_close(struct binary *binary);

/* Each returns an array of struct place, or NULL. The first has only a function; the second has the
 * function and then those inlined into it, outermost first. */
GArray *binary_symbol(struct binary *binary, uint64_t address);
GArray *binary_lines(struct binary *binary, uint64_t address);
