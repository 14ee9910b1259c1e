#include "environment.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "compiler.h"
#include "fork_gate.h"
#include "loader_error.h"
#include "message.h"
#include "options/record_socket.h"
#include "session.h"
#include "waits.h"

struct settings settings;

static size_t count_variables(void)
{
    size_t count = 0;

    while (environ && environ[count])
        count++;
    return count;
}

static bool defines(const char *entry, const char *name)
{
    return strncmp(entry, name, strlen(name)) == 0 && entry[strlen(name)] == '=';
}

/* Not setenv(): bash replaces that with one that does not work before its main(). */
static void set_variable(const char *name, const char *value)
{
    const char *current = environment_value(environ, name);
    size_t count = count_variables(), at = 0;
    char *entry, **variables;

    if ((current && strcmp(current, value) == 0) || asprintf(&entry, "%s=%s", name, value) < 0)
        return;
    variables = calloc(count + 2, sizeof *variables);
    if (!variables) {
        free(entry);
        return;
    }
    for (size_t i = 0; i < count; i++)
        variables[i] = environ[i];
    while (at < count && !defines(variables[at], name))
        at++;
    variables[at] = entry;

    static char **ours;
    environ = variables;
    free(ours);
    ours = variables;
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* A relative entry would break in children once the program has changed directory. */
static void make_preload_absolute(const char *as_loaded)
{
    const char *list = environment_value(environ, "LD_PRELOAD");

    if (!list || strpbrk(settings.library, ": "))
        return;
    for (const char *entry = list; *entry; entry += strspn(entry, ": ")) {
        size_t length = strcspn(entry, ": ");
        const char *name = memchr(entry, '/', length) ? as_loaded : base_name(as_loaded);
        char *updated;
        if (strlen(name) == length && memcmp(entry, name, length) == 0 &&
            asprintf(&updated, "%.*s%s%s", (int)(entry - list), list, settings.library,
                     entry + length) >= 0) {
            set_variable("LD_PRELOAD", updated);
            free(updated);
            return;
        }
        entry += length;
    }
}

/* Returns the tool that has the variable already, if one does. */
static const char *claim(const char *variable)
{
    const char *owner = environment_other_tool(environ, variable);

    if (owner && strcmp(base_name(owner), base_name(settings.library)) != 0)
        return strdup(owner);
    set_variable(variable, settings.library);
    return NULL;
}

static void fix_run_for_descendants(void)
{
    const char *inherited = environment_value(environ, RUN_START_VARIABLE);
    char start[24];

    settings.run_wall_start = inherited ? strtoll(inherited, NULL, 10) : clock_ns(CLOCK_REALTIME);
    snprintf(start, sizeof start, "%" PRId64, settings.run_wall_start);
    set_variable(RUN_START_VARIABLE, start);
    set_variable("CUTRACE_OUTPUT", settings.options.output);
    set_variable("CUTRACE_RUN_ID", settings.options.run_id);
}

static void prepare_once(void)
{
    Dl_info self;

    settings.start = clock_ns(CLOCK_MONOTONIC);
    message_remember_stderr();
    fork_gate_install();
    loader_error_prepare();
    waits_prepare();
    at_quick_exit(session_flush_before_abrupt_exit);

    const char *record_socket = environment_value(environ, RECORD_SOCKET_VARIABLE);
    settings.record_socket = record_socket ? strdup(record_socket) : NULL;
    if (!dladdr(&settings, &self) || !realpath(self.dli_fname, settings.library)) {
        snprintf(settings.error, sizeof settings.error, "cannot find libtrace.so's own path");
        return;
    }
    make_preload_absolute(self.dli_fname);
    if (!options_read(&settings.options, environ, settings.error))
        return;
    if (!job_name_run(&settings.options, environ)) {
        snprintf(settings.error, sizeof settings.error,
                 "cannot name a run directory here; give an absolute one in CUTRACE_OUTPUT");
        return;
    }
    fix_run_for_descendants();
    if (strcmp(settings.options.cupti, CUPTI_OFF) != 0)
        settings.other_cuda_tool = claim(CUDA_INJECTION_VARIABLE);
    if (options_need_nvtx(&settings.options))
        settings.other_nvtx_tool = claim(NVTX_INJECTION_VARIABLE);
}

__attribute__((constructor)) void environment_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved_errno = errno;

    pthread_once(&once, prepare_once);
    errno = saved_errno;
}

void environment_sibling(char path[PATH_MAX], const char *name)
{
    int directory = (int)(base_name(settings.library) - settings.library);

    if (snprintf(path, PATH_MAX, "%.*s%s", directory, settings.library, name) >= PATH_MAX)
        *path = '\0';
}

char **environment_for_helper(void)
{
    size_t count = count_variables(), kept = 0;
    char **variables = calloc(count + 1, sizeof *variables);

    for (size_t i = 0; variables && i < count && environ[i]; i++)
        if (defines(environ[i], RECORD_SOCKET_VARIABLE) ||
            (!defines(environ[i], "LD_PRELOAD") && strncmp(environ[i], "CUTRACE_", 8) != 0))
            variables[kept++] = environ[i];
    return variables;
}

/* AddressSanitizer otherwise refuses to start behind any preload. */
EXPORT const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
