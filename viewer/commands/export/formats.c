#include <string.h>

#include "commands/export/export.h"

#define FORMAT &(const struct export_format)

const struct export_format *const export_formats[] = {
    FORMAT{"chrome", {".json"}, .is_text = true, .marks_steps = true, .write = export_chrome},
    FORMAT{"perfetto", {".pftrace", ".perfetto-trace", ".perfetto"}, .write = export_perfetto},
    FORMAT{"pprof", {".pprof", ".pb.gz"}, .always_gzipped = true, .write = export_pprof},
    FORMAT{"sqlite", {".sqlite", ".sqlite3", ".db"}, .needs_file = true, .write = export_sqlite},
    FORMAT{"parquet", .is_tree = true},
    NULL,
};

const struct export_format *export_format_for(const char *path)
{
    g_autofree char *name = g_ascii_strdown(path, -1);
    g_autofree char *unpacked =
        g_strndup(name, strlen(name) - (g_str_has_suffix(name, ".gz") ? strlen(".gz") : 0));

    for (const struct export_format *const *format = export_formats; *format; format++)
        for (const char *const *suffix = (*format)->suffixes; *suffix; suffix++)
            if (g_str_has_suffix(name, *suffix) || g_str_has_suffix(unpacked, *suffix))
                return *format;
    return NULL;
}
