/* What the way that a program is built means for recording it. */
#include <stdlib.h>
#include <string.h>

#include "commands/doctor/doctor.h"
#include "cupti_search/cupti_search.h"

/* Those that preload/stack/python has layouts for. */
enum {
    OLDEST_PYTHON = 10,
    NEWEST_PYTHON = 15
};

static void refuse(struct diagnosis *diagnosis, const char *cause, const char *remedy)
{
    diagnosis_add(diagnosis, "program", CHECK_PROBLEM, remedy,
                  "%s %s, so it will not load libtrace.so", diagnosis->program->executable, cause)
        ->path = g_strdup(diagnosis->program->executable);
    diagnosis_expect_nothing(diagnosis, "the program will not load libtrace.so");
}

static bool check_loading(struct diagnosis *diagnosis)
{
    const struct program *program = diagnosis->program;

    if (program->privilege)
        refuse(diagnosis, program->privilege,
               "Record a plain copy of it, made with cp, as a user who has the rights it needs.");
    else if (program->is_foreign)
        refuse(diagnosis, "is built for another architecture",
               "Record it with a cutrace that was built for that one.");
    else if (!program->loader)
        refuse(diagnosis, "is linked statically",
               "Link it without -static. If it only starts another program, that one is recorded.");
    else if (strstr(program->loader, "ld-musl"))
        refuse(diagnosis, "is linked to musl", "Build it with glibc.");
    else
        return true;
    return false;
}

static void check_libraries(struct diagnosis *diagnosis)
{
    GHashTableIter each;
    void *name, *path;

    g_hash_table_iter_init(&each, diagnosis->program->libraries);
    while (g_hash_table_iter_next(&each, &name, &path)) {
        if (*(const char *)path)
            continue;
        diagnosis_add(diagnosis, "libraries", CHECK_PROBLEM,
                      "Add its directory to LD_LIBRARY_PATH.",
                      "The program needs %s, which cannot be found", (const char *)name);
        diagnosis_expect_nothing(diagnosis, "the program will not start");
    }
}

static void check_shared_runtime(struct diagnosis *diagnosis, const char *path, const char *verb)
{
    const char *suffix = g_strrstr(path, ".so.");
    long major = suffix ? strtol(suffix + strlen(".so."), NULL, 10) : 0;
    bool is_known = major >= OLDEST_CUDA_MAJOR && major <= NEWEST_CUDA_MAJOR;
    struct check *check =
        diagnosis_add(diagnosis, "runtime", is_known ? CHECK_OK : CHECK_WARNING,
                      is_known ? NULL : "Build it with CUDA 12 or 13.", "It %s CUDA %ld's, %s%s",
                      verb, major, path, is_known ? "" : ", whose calls cutrace cannot interpose");

    check->path = g_strdup(path);
    check->version = g_strdup_printf("%ld", major);
    if (!is_known)
        diagnosis_expect(diagnosis, CAPTURE_CALLS, PARTLY_CAPTURED,
                         "only those that CUPTI reports");
}

static void check_static_runtime(struct diagnosis *diagnosis)
{
    bool is_seen = diagnosis->captures[CAPTURE_CALLS].level != NOT_CAPTURED;
    int major = diagnosis->program->compiled_for;
    char *version = major ? g_strdup_printf("%d", major) : NULL;

    diagnosis_add(diagnosis, "runtime", is_seen ? CHECK_OK : CHECK_PROBLEM,
                  is_seen ? NULL : "Get CUPTI working, or link it with nvcc -cudart shared.",
                  "It links cudart%s%s statically, so only CUPTI sees its calls", major ? " " : "",
                  major ? version : "")
        ->version = version;
}

static void check_runtime(struct diagnosis *diagnosis)
{
    const struct program *program = diagnosis->program;
    const char *name = program_links(program, "libcudart.so");
    const char *path = name ? g_hash_table_lookup(program->libraries, name) : NULL;
    g_autofree char *packaged = program_package(program, "nvidia/*/lib/libcudart.so.*");

    if (name)
        check_shared_runtime(diagnosis, *path ? path : name, "links dynamically to");
    else if (program->has_runtime)
        check_static_runtime(diagnosis);
    else if (packaged)
        check_shared_runtime(diagnosis, packaged, "can import");
    else
        diagnosis_add(diagnosis, "runtime", CHECK_NOTE, NULL,
                      "It links no CUDA runtime. What it loads later is recorded, and so are the "
                      "programs that it starts");
}

static void check_python(struct diagnosis *diagnosis)
{
    const struct program *program = diagnosis->program;
    int minor = program->python_minor;
    g_autofree char *remedy = g_strdup_printf("Use an ordinary build of CPython 3.%d to 3.%d.",
                                              OLDEST_PYTHON, NEWEST_PYTHON);
    struct check *check;

    if (!minor) {
        diagnosis_add(diagnosis, "python", CHECK_WARNING, remedy,
                      "It is a Python whose version cannot be told without running it");
        return;
    }
    if (program->is_free_threaded || minor < OLDEST_PYTHON || minor > NEWEST_PYTHON) {
        check = diagnosis_add(diagnosis, "python", CHECK_PROBLEM, remedy,
                              "cutrace cannot read the frames of %sPython 3.%d",
                              program->is_free_threaded ? "free-threaded " : "", minor);
        diagnosis_expect(diagnosis, CAPTURE_PYTHON, NOT_CAPTURED, "this Python is not supported");
    } else {
        check = diagnosis_add(diagnosis, "python", CHECK_OK, NULL, "CPython 3.%d", minor);
    }
    check->version = g_strdup_printf("3.%d%s", minor, program->is_free_threaded ? "t" : "");
}

void check_program(struct diagnosis *diagnosis)
{
    const struct program *program = diagnosis->program;

    if (program->script)
        diagnosis_add(diagnosis, "script", CHECK_NOTE,
                      program->is_python ? NULL : "To check the program that it starts, name that.",
                      "%s is a script, so the rest is about its interpreter", program->script)
            ->path = g_strdup(program->script);
    if (!check_loading(diagnosis))
        return;
    diagnosis_add(diagnosis, "program", CHECK_OK, NULL, "%s will load libtrace.so",
                  program->executable)
        ->path = g_strdup(program->executable);
    check_runtime(diagnosis);
    check_libraries(diagnosis);
    if (program->is_python)
        check_python(diagnosis);
    else if (!program->script)
        diagnosis_expect(diagnosis, CAPTURE_PYTHON, NOT_CAPTURED,
                         "the program is not Python, though one that it starts may be");
}
