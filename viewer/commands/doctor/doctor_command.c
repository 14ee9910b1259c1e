#include <unistd.h>

#include "base/json.h"
#include "base/terminal.h"
#include "cli/command.h"
#include "commands/doctor/doctor.h"
#include "commands/doctor/trial_workload.h"
#include "run/run.h"

enum {
    STATUS_COLUMNS = 9,
    NAME_COLUMNS = 11,
    CAPTURE_COLUMNS = 23
};

#define AS_WORDS(id, key, title) {key, title},
static const struct {
    const char *key, *title;
} captures[CAPTURE_KINDS] = {CAPTURES(AS_WORDS)};

static const struct mark {
    const char *word;
    enum ink ink;
} statuses[] = {[CHECK_OK] = {"ok", INK_GREEN},
                [CHECK_NOTE] = {"note", INK_CYAN},
                [CHECK_WARNING] = {"warning", INK_YELLOW},
                [CHECK_PROBLEM] = {"problem", INK_RED}},
  level_names[] = {[CAPTURED] = {"yes", INK_GREEN},
                   [PARTLY_CAPTURED] = {"partly", INK_YELLOW},
                   [NOT_CAPTURED] = {"no", INK_RED}};

static char *format_name, *cupti;
static gboolean self_test, be_trial;

static const GOptionEntry entries[] = {
    {"format", 0, 0, G_OPTION_ARG_STRING, &format_name, "table (the default) or json", "FORMAT"},
    {"cupti", 0, 0, G_OPTION_ARG_FILENAME, &cupti, "Check this libcupti, or 'off', as for record",
     "PATH"},
    {SELF_TEST, 0, 0, G_OPTION_ARG_NONE, &self_test,
     "Also trace known work on the first GPU, and fail if the trace is wrong", NULL},
    {"be-trial", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_NONE, &be_trial, NULL, NULL},
    {0},
};
static const struct option_set doctor_options = {.entries = entries};

static void print_row(struct mark mark, const char *name, int name_columns, const char *text)
{
    printf("%s%-*s%s%-*s", ink(stdout, mark.ink), STATUS_COLUMNS, mark.word, ink(stdout, INK_PLAIN),
           text ? name_columns : 0, name);
    terminal_print_wrapped(stdout, text ? text : "", STATUS_COLUMNS + name_columns,
                           terminal_width(stdout));
}

static void print_table(const struct diagnosis *diagnosis)
{
    for (guint i = 0; i < diagnosis->checks->len; i++) {
        const struct check *check = diagnosis->checks->pdata[i];
        print_row(statuses[check->status], check->name, NAME_COLUMNS, check->finding);
        if (check->remedy)
            print_row((struct mark){"", INK_PLAIN}, "", NAME_COLUMNS, check->remedy);
    }
    printf("\n%sA recording would hold:%s\n", ink(stdout, INK_BOLD), ink(stdout, INK_PLAIN));
    for (enum capture_kind kind = 0; kind < CAPTURE_KINDS; kind++)
        print_row(level_names[diagnosis->captures[kind].level], captures[kind].title,
                  CAPTURE_COLUMNS, diagnosis->captures[kind].reason);
    if (!diagnosis->program)
        puts("\nTo check a program too: cutrace doctor -- ./app");
}

static void write_check(struct json *json, const struct check *check)
{
    json_begin_object(json, NULL);
    json_text(json, "name", check->name);
    json_text(json, "status", statuses[check->status].word);
    json_text(json, "finding", check->finding);
    json_text(json, "remedy", check->remedy);
    json_text(json, "path", check->path);
    json_text(json, "version", check->version);
    json_end_object(json);
}

static void print_json(const struct diagnosis *diagnosis)
{
    struct json *json = json_new(stdout, JSON_INDENTED);

    json_begin_object(json, NULL);
    json_bool(json, "ok", !diagnosis_has_problem(diagnosis));
    json_begin_array(json, "checks");
    for (guint i = 0; i < diagnosis->checks->len; i++)
        write_check(json, diagnosis->checks->pdata[i]);
    json_end_array(json);
    json_begin_object(json, "captures");
    for (enum capture_kind kind = 0; kind < CAPTURE_KINDS; kind++) {
        json_begin_object(json, captures[kind].key);
        json_text(json, "captured", level_names[diagnosis->captures[kind].level].word);
        json_text(json, "reason", diagnosis->captures[kind].reason);
        json_end_object(json);
    }
    json_end_object(json);
    json_end_object(json);
    json_free(json);
}

static int run_doctor(char **arguments, GError **error)
{
    static const char *const formats[] = {"table", "json", NULL};
    static struct options options;
    char problem[OPTION_ERROR_SIZE];
    int format = format_name ? choose("--format", format_name, formats, error) : 0;

    if (format < 0)
        return STATUS_USAGE;
    if (be_trial) {
        trial_workload_run(self_test);
        return STATUS_DONE;
    }
    if (cupti)
        g_setenv("CUTRACE_CUPTI", cupti, TRUE);
    if (!options_read(&options, environ, problem))
        return usage_error(error, "%s", problem);

    g_autoptr(Program) program = arguments[0] ? program_examine(arguments[0], error) : NULL;
    if (arguments[0] && !program)
        return STATUS_FAILED;

    struct diagnosis *diagnosis = diagnosis_run(&options, program, self_test);
    bool failed = self_test && diagnosis_find(diagnosis, SELF_TEST)->status != CHECK_OK;
    (format ? print_json : print_table)(diagnosis);
    diagnosis_free(diagnosis);
    if (failed)
        g_set_error(error, RUN_ERROR, 0, "the self-test failed");
    return failed ? STATUS_FAILED : STATUS_DONE;
}

static const struct command doctor_command = {
    .name = "doctor",
    .summary = "Check what can be recorded here, and how to get the rest",
    .usage = "[OPTION...] [[--] PROGRAM [ARGUMENT...]]",
    .description =
        "Checks the recorder, the driver, CUPTI, libunwind and the tools that compete with them, "
        "and says what a recording would hold. With a PROGRAM, it also checks how that is linked "
        "and which libcupti it would get. The program is read, never run.\n\n"
        "Finding a problem is not a failure: a script can test \"ok\" in the JSON. "
        "Only a failed --self-test makes the exit status 1.",
    .examples = {{"cutrace doctor", "This machine"},
                 {"cutrace doctor --self-test", "Prove it on the GPU"},
                 {"cutrace doctor -- python train.py", "This Python and its environment"},
                 {"cutrace doctor --format json -- ./app | jq -e .ok", "Stop a job script early"}},
    .group = GROUP_RECORD,
    .order = 90,
    .options = {&doctor_options},
    .takes_program = true,
    .run = run_doctor,
};
REGISTER_COMMAND(doctor_command);
