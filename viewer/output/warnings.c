#include "output/warnings.h"

#include "base/terminal.h"

void warnings_write(struct json *json, char *const *warnings, bool is_complete)
{
    if (!json) {
        fflush(stdout);
        for (; *warnings; warnings++)
            diagnose("warning: %s", *warnings);
        return;
    }
    json_bool(json, "complete", is_complete);
    json_begin_array(json, "warnings");
    for (; *warnings; warnings++)
        json_text(json, NULL, *warnings);
    json_end_array(json);
}

void warnings_of_run(struct json *json, struct run *run)
{
    g_auto(GStrv) warnings = run_warnings(run);

    warnings_write(json, warnings, run_is_complete(run));
    if (!json && !run_is_complete(run))
        diagnose("warning: %s is incomplete, so these figures may be too low", run->name);
}
