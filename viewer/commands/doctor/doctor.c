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

struct check *checkup_add(struct checkup *checkup, const char *name, enum check_status status,
                          const char *remedy, const char *format, ...)
{
    struct check *check = g_new(struct check, 1);
    va_list arguments;

    va_start(arguments, format);
    *check = (struct check){name, status, g_strdup_vprintf(format, arguments),
                            .remedy = g_strdup(remedy)};
    va_end(arguments);
    g_ptr_array_add(checkup->checks, check);
    return check;
}

void checkup_expect(struct checkup *checkup, enum capture_kind kind, enum outlook outlook,
                    const char *reason)
{
    if (outlook <= checkup->captures[kind].outlook)
        return;
    checkup->captures[kind].outlook = outlook;
    checkup->captures[kind].reason = reason;
}

void checkup_expect_nothing(struct checkup *checkup, const char *reason)
{
    for (enum capture_kind kind = 0; kind < CAPTURE_KINDS; kind++) {
        checkup->captures[kind].outlook = NOT_CAPTURED;
        checkup->captures[kind].reason = reason;
    }
}

static void expect_what_was_asked_for(struct checkup *checkup)
{
    const struct options *options = checkup->options;
    const bool is_wanted[CAPTURE_KINDS] = {
        [CAPTURE_CALLS] = options->trace & TRACE_CALLS,
        [CAPTURE_GPU] = options->trace & TRACE_GPU,
        [CAPTURE_RANGES] = options->trace & TRACE_NVTX,
        [CAPTURE_NATIVE] = options->stacks & STACKS_NATIVE,
        [CAPTURE_PYTHON] = options->stacks & STACKS_PYTHON,
    };

    for (enum capture_kind kind = 0; kind < CAPTURE_KINDS; kind++)
        if (!is_wanted[kind])
            checkup_expect(checkup, kind, NOT_CAPTURED,
                           kind < CAPTURE_NATIVE ? "CUTRACE_TRACE leaves them out"
                                                 : "CUTRACE_STACKS leaves them out");
}

struct checkup *checkup_run(const struct options *options, const struct program *program)
{
    struct checkup *checkup = g_new(struct checkup, 1);

    *checkup =
        (struct checkup){options, program, .checks = g_ptr_array_new_with_free_func(check_free)};
    expect_what_was_asked_for(checkup);
    check_recorder(checkup); /* it forks, so it goes before the driver is loaded */
    check_system(checkup);
    check_cuda(checkup);
    if (program)
        check_program(checkup);
    return checkup;
}

void checkup_free(struct checkup *checkup)
{
    g_ptr_array_unref(checkup->checks);
    g_free(checkup);
}

bool checkup_has_problem(const struct checkup *checkup)
{
    for (guint i = 0; i < checkup->checks->len; i++)
        if (((const struct check *)checkup->checks->pdata[i])->status == CHECK_PROBLEM)
            return true;
    return false;
}
