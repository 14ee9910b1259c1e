/* What can be told about a program without running it. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct program {
    char *script;     /* what was named, if that is a script; the rest is about its interpreter */
    char *started_as; /* as found, links and all */
    char *executable; /* with no links in it */

    bool is_foreign;       /* of another architecture or word size than ours */
    char *loader;          /* NULL if it is linked statically */
    const char *privilege; /* "is setuid" or the like, if running it would raise ours */
    bool has_runtime;      /* cudart, linked into it */
    int compiled_for;      /* the major version of CUDA that its kernels name, or 0 */
    GHashTable *libraries; /* what the loader would load: paths by name, "" if it is missing */

    bool is_python;
    int python_minor; /* 0 if it is not known */
    bool is_free_threaded;
};

/* Looks for `name` as a shell would. */
struct program *program_examine(const char *name, GError **error);
void program_free(struct program *program);
typedef struct program Program;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Program, program_free)

/* The name of a library that it links whose name begins so, or NULL. */
const char *program_links(const struct program *program, const char *prefix);

/* The first path that matches `pattern` among the packages of an interpreter's environment, for
 * g_free(); or NULL. */
char *program_package(const struct program *program, const char *pattern);

/* program_elf.c: fills in what the executable file says. False if it is not ELF. */
bool program_read_elf(struct program *program);
