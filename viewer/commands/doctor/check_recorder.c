/* Whether libtrace.so and the collector work, found by recording a child that does nothing. */
#include <dlfcn.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/installation.h"
#include "commands/doctor/doctor.h"
#include "cupti_search/cupti_search.h"
#include "cupti_search/unwind_names.h"
#include "tracefile/liveness.h"
#include "tracefile/reader.h"

#define NO_RECORDER "nothing can be recorded"

/* Starts the recorder as the driver would. */
G_NORETURN static void be_recorded(const char *library, const char *directory, int messages)
{
    dup2(messages, STDERR_FILENO);
    for (const struct option_spec *spec = option_specs; spec->name; spec++)
        unsetenv(spec->variable);
    setenv("CUTRACE_OUTPUT", directory, true);
    setenv("CUTRACE_CUPTI", CUPTI_OFF, true);

    void *recorder = dlopen(library, RTLD_NOW);
    int (*start)(void) = recorder ? dlsym(recorder, "InitializeInjection") : NULL;
    if (start)
        start();
    else
        fputs(dlerror(), stderr);
    _exit(0);
}

/* Returns what the recorder said, for g_free(). */
static char *record_child(const char *library, const char *directory)
{
    char said[2 * PATH_MAX] = "";
    int messages[2];
    pid_t child = pipe2(messages, O_CLOEXEC | O_NONBLOCK) == 0 ? fork() : -1;

    if (child < 0)
        return g_strdup_printf("cannot start a process: %s", g_strerror(errno));
    if (child == 0)
        be_recorded(library, directory, messages[1]);
    waitpid(child, NULL, 0);
    if (read(messages[0], said, sizeof said - 1) < 0)
        *said = '\0';
    close(messages[0]);
    close(messages[1]);
    g_strchomp(said);
    return g_strdup(said + (g_str_has_prefix(said, "cutrace: ") ? strlen("cutrace: ") : 0));
}

bool consume_trace(const char *directory)
{
    g_autoptr(GDir) listing = g_dir_open(directory, 0, NULL);
    bool is_whole = false;

    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(directory, name, NULL);
        trace_await_collectors((char *[]){path, NULL});

        struct trace_file *file = trace_file_open(path, NULL);
        is_whole |= file && file->whole;
        trace_file_close(file);
        g_unlink(path);
    }
    g_rmdir(directory);
    return is_whole;
}

static void try_recording(struct diagnosis *diagnosis, const char *library)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *directory = g_dir_make_tmp("cutrace-doctor-XXXXXX", &error);

    if (!directory) {
        diagnosis_add(diagnosis, "recorder", CHECK_WARNING, "Set TMPDIR to a writable directory.",
                      "No trial recording could be made: %s", error->message);
        return;
    }

    g_autofree char *said = record_child(library, directory);
    if (consume_trace(directory)) {
        struct check *check = diagnosis_add(diagnosis, "recorder", CHECK_OK, NULL,
                                            "%s and its collector made a trial recording", library);
        check->path = g_strdup(library);
        check->version = g_strdup(CUTRACE_VERSION);
        return;
    }
    diagnosis_add(
        diagnosis, "recorder", CHECK_PROBLEM,
        "Keep cutrace, libtrace.so and cutrace-collector from one build side by side, and "
        "see to any other problem here.",
        "A trial recording failed: %s", *said ? said : "it left no whole trace");
    diagnosis_expect_nothing(diagnosis, NO_RECORDER);
}

static void check_libunwind(struct diagnosis *diagnosis, const char *library)
{
    g_autofree char *directory = g_path_get_dirname(library);
    g_autofree char *bundled = g_build_filename(directory, BUNDLED_LIBUNWIND, NULL);
    void *unwinder =
        dlopen(access(bundled, R_OK) == 0 ? bundled : SYSTEM_LIBUNWIND, RTLD_NOW | RTLD_LOCAL);

    if (!unwinder) {
        diagnosis_add(diagnosis, "libunwind", CHECK_PROBLEM,
                      "Install libunwind8 (Debian, Ubuntu) or libunwind (Fedora, conda).", "%s",
                      dlerror());
        diagnosis_expect(diagnosis, CAPTURE_NATIVE, NOT_CAPTURED, "there is no libunwind");
        return;
    }

    /* It has no call that gives its version, which only its file's name shows. */
    char *path = realpath(library_path(unwinder), NULL);
    const char *suffix = path ? g_strrstr(path, ".so.") : NULL;
    struct check *check = diagnosis_add(diagnosis, "libunwind", CHECK_OK, NULL, "%s", path);
    check->path = g_strdup(path);
    check->version = suffix ? g_strdup(suffix + strlen(".so.")) : NULL;
    free(path);
}

void check_recorder(struct diagnosis *diagnosis)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *library = installation_library(&error);

    if (!library) {
        diagnosis_add(diagnosis, "recorder", CHECK_PROBLEM, NULL, "%s", error->message);
        diagnosis_expect_nothing(diagnosis, NO_RECORDER);
        return;
    }
    if (strpbrk(library, ": ")) {
        diagnosis_add(diagnosis, "recorder", CHECK_PROBLEM, "Move cutrace's directory.",
                      "LD_PRELOAD cannot name %s, which has a space or colon in it", library);
        diagnosis_expect_nothing(diagnosis, NO_RECORDER);
    } else {
        try_recording(diagnosis, library);
    }
    if (USES_LIBUNWIND)
        check_libunwind(diagnosis, library);
}
