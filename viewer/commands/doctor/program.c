#include "commands/doctor/program.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
    MAX_INTERPRETERS = 5, /* both as Linux has them */
    SHEBANG_BYTES = 256
};

static char *locate(const char *name, GError **error)
{
    char *path = strchr(name, '/') ? g_strdup(name) : g_find_program_in_path(name);
    const char *cause = NULL;

    if (!path)
        cause = access(name, F_OK) == 0 ? "it is not on PATH; put ./ before its name"
                                        : "it is not on PATH";
    else if (access(path, X_OK) != 0)
        cause = errno == EACCES ? "it is not executable; name its interpreter, or use chmod +x"
                                : g_strerror(errno);
    else if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        cause = "it is not a file";
    else
        return path;
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_FAILED, "cannot run %s: %s", name, cause);
    g_free(path);
    return NULL;
}

/* The words of a script's first line, for g_strfreev(); NULL if it is no script. */
static char **read_shebang(const char *path)
{
    FILE *file = fopen(path, "re");
    char line[SHEBANG_BYTES];
    bool is_script = file && fgets(line, sizeof line, file) && g_str_has_prefix(line, "#!");

    if (file)
        fclose(file);
    return is_script ? g_strsplit_set(g_strchug(line + 2), " \t\n", -1) : NULL;
}

/* What a first line of `env [OPTION...] [VARIABLE=VALUE...] NAME` runs, or NULL. */
static const char *run_by_env(char **words)
{
    if (!*words || !g_str_has_suffix(*words, "/env"))
        return NULL;
    while (*++words)
        if (**words && **words != '-' && !strchr(*words, '='))
            return *words;
    return NULL;
}

static bool follow_scripts(struct program *program, const char *name, GError **error)
{
    g_autofree char *path = locate(name, error);

    for (int depth = 0; path && depth < MAX_INTERPRETERS; depth++) {
        g_auto(GStrv) words = read_shebang(path);
        if (!words)
            break;

        const char *wanted = run_by_env(words);
        g_autofree char *script = g_steal_pointer(&path);
        path = locate(wanted ? wanted : *words ? *words : "/bin/sh", error);
        if (!path)
            g_prefix_error(error, "the first line of %s names an interpreter, but ", script);
        if (!program->script)
            program->script = g_steal_pointer(&script);
    }
    program->started_as = g_strdup(path);
    program->executable = path ? realpath(path, NULL) : NULL;
    return program->executable;
}

/* The loader ignores LD_PRELOAD when exec() gives the process more than its caller had. */
static const char *find_privilege(const char *path)
{
    struct statvfs mount;
    struct stat status;

    if (stat(path, &status) != 0 || (statvfs(path, &mount) == 0 && mount.f_flag & ST_NOSUID))
        return NULL;
    if (status.st_mode & S_ISUID && status.st_uid != getuid())
        return "is setuid";
    if (status.st_mode & S_ISGID && status.st_mode & S_IXGRP && status.st_gid != getgid())
        return "is setgid";
    if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        return "has file capabilities";
    return NULL;
}

const char *program_links(const struct program *program, const char *prefix)
{
    GHashTableIter each;
    void *name;

    g_hash_table_iter_init(&each, program->libraries);
    while (g_hash_table_iter_next(&each, &name, NULL))
        if (g_str_has_prefix(name, prefix))
            return name;
    return NULL;
}

/* The first match of `pattern` under the directory above that of `executable`. */
static char *find_under_prefix(const char *executable, const char *pattern)
{
    g_autofree char *directory = g_path_get_dirname(executable);
    g_autofree char *prefix = g_canonicalize_filename(directory, NULL);
    g_autofree char *whole = g_strconcat(prefix, "/../", pattern, NULL);
    glob_t found;

    if (glob(whole, 0, NULL, &found) != 0)
        return NULL;

    char *path = g_canonicalize_filename(found.gl_pathv[0], NULL);
    globfree(&found);
    return path;
}

char *program_package(const struct program *program, const char *pattern)
{
    g_autofree char *in_packages = g_strconcat("lib/python3*/*-packages/", pattern, NULL);

    return program->is_python ? find_under_prefix(program->started_as, in_packages) : NULL;
}

static bool take_python_version(struct program *program, const char *path)
{
    const char *name = path ? g_strrstr(path, "python3.") : NULL;
    char *end;

    if (!name || strchr(name, '/'))
        return false;
    program->python_minor = (int)strtol(name + strlen("python3."), &end, 10);
    program->is_free_threaded = *end == 't';
    return true;
}

static void identify_python(struct program *program)
{
    const char *library = program_links(program, "libpython");

    program->is_python |= library != NULL;
    if (program->is_python && !take_python_version(program, library) &&
        !take_python_version(program, program->executable)) {
        g_autofree char *modules = find_under_prefix(program->executable, "lib/python3.*");
        take_python_version(program, modules);
    }
}

struct program *program_examine(const char *name, GError **error)
{
    g_autoptr(Program) program = g_new0(struct program, 1);

    program->libraries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    if (!follow_scripts(program, name, error))
        return NULL;
    program->privilege = find_privilege(program->executable);
    if (!program_read_elf(program) && !program->privilege) {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_FAILED, "cannot examine %s: %s",
                    program->executable,
                    access(program->executable, R_OK) != 0
                        ? g_strerror(errno)
                        : "it is neither an ELF program nor a script that begins with #!");
        return NULL;
    }
    identify_python(program);
    return g_steal_pointer(&program);
}

void program_free(struct program *program)
{
    if (!program)
        return;
    g_hash_table_unref(program->libraries);
    g_free(program->script);
    g_free(program->started_as);
    free(program->executable);
    g_free(program->loader);
    g_free(program);
}
