#include "output/fleet_names.h"

#include <string.h>

char *fleet_run_name(const struct run *run, const struct process *process, char *const *inputs)
{
    static const char *const suffixes[] = {".gz", ".json", ".trace", ".pt", ".sqlite", ".cutrace"};

    if (process->row.run)
        return g_strdup(run_text(run, process->row.run));

    g_autofree char *path = g_canonicalize_filename(inputs[0] ? inputs[0] : run->name, NULL);
    char *name = g_filename_display_basename(path);

    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++)
        if (g_str_has_suffix(name, suffixes[i]) && !g_str_equal(name, suffixes[i]))
            name[strlen(name) - strlen(suffixes[i])] = '\0';
    return name;
}
