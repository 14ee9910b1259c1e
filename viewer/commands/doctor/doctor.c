#include "commands/doctor/doctor.h"

static void check_free(void *data)
{
    struct check *check = data;

    g_free(check->finding);
    g_free(check->remedy);
    g_free(check->path);
    g_free(check->version);
    g_free(check);
}

struct check *diagnosis_add(struct diagnosis *diagnosis, const char *name, enum check_status status,
                            const char *remedy, const char *format, ...)
{
    struct check *check = g_new(struct check, 1);
    va_list arguments;

    va_start(arguments, format);
    *check = (struct check){name, status, g_strdup_vprintf(format, arguments),
                            .remedy = g_strdup(remedy)};
    va_end(arguments);
    g_ptr_array_add(diagnosis->checks, check);
    return check;
}

void diagnosis_expect(struct diagnosis *diagnosis, enum capture_kind kind, enum capture_level level,
                      const char *reason)
{
    if (level <= diagnosis->captures[kind].level)
        return;
    diagnosis->captures[kind].level = level;
    diagnosis->captures[kind].reason = reason;
}

void diagnosis_expect_nothing(struct diagnosis *diagnosis, const char *reason)
{
    for (enum capture_kind kind = 0; kind < CAPTURE_KINDS; kind++) {
        diagnosis->captures[kind].level = NOT_CAPTURED;
        diagnosis->captures[kind].reason = reason;
    }
}

static void expect_what_was_asked_for(struct diagnosis *diagnosis)
{
    const struct options *options = diagnosis->options;
    const bool is_wanted[CAPTURE_KINDS] = {
        [CAPTURE_CALLS] = options->trace & TRACE_CALLS,
        [CAPTURE_GPU] = options->trace & TRACE_GPU,
        [CAPTURE_RANGES] = options->trace & TRACE_NVTX,
        [CAPTURE_NATIVE] = options->stacks & STACKS_NATIVE,
        [CAPTURE_PYTHON] = options->stacks & STACKS_PYTHON,
    };

    for (enum capture_kind kind = 0; kind < CAPTURE_KINDS; kind++)
        if (!is_wanted[kind])
            diagnosis_expect(diagnosis, kind, NOT_CAPTURED,
                             kind < CAPTURE_NATIVE ? "CUTRACE_TRACE leaves them out"
                                                   : "CUTRACE_STACKS leaves them out");
}

struct diagnosis *diagnosis_run(const struct options *options, const struct program *program,
                                bool self_test)
{
    struct diagnosis *diagnosis = g_new(struct diagnosis, 1);

    *diagnosis =
        (struct diagnosis){options, program, .checks = g_ptr_array_new_with_free_func(check_free)};
    expect_what_was_asked_for(diagnosis);
    check_recorder(diagnosis); /* it forks, so it goes before the driver is loaded */
    check_system(diagnosis);
    check_cuda(diagnosis);
    check_tracing(diagnosis, self_test);
    if (program)
        check_program(diagnosis);
    return diagnosis;
}

void diagnosis_free(struct diagnosis *diagnosis)
{
    g_ptr_array_unref(diagnosis->checks);
    g_free(diagnosis);
}

const struct check *diagnosis_find(const struct diagnosis *diagnosis, const char *name)
{
    for (guint i = 0; i < diagnosis->checks->len; i++)
        if (g_str_equal(((const struct check *)diagnosis->checks->pdata[i])->name, name))
            return diagnosis->checks->pdata[i];
    return NULL;
}

bool diagnosis_has_problem(const struct diagnosis *diagnosis)
{
    for (guint i = 0; i < diagnosis->checks->len; i++)
        if (((const struct check *)diagnosis->checks->pdata[i])->status == CHECK_PROBLEM)
            return true;
    return false;
}
