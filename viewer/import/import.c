#include "import.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "kineto.h"
#include "kineto_json.h"
#include "nsys.h"
#include "store.h"

enum {
    QUICK_LEVEL = 1,
    COMPACT_LEVEL = 12,
    HEAD_BYTES = 4096,
    MAX_STEM_BYTES = 200,
};

typedef bool importer(const char *path, struct capture *capture, GError **error);

static bool refuse_nsys_report(const char *path, G_GNUC_UNUSED struct capture *capture,
                               GError **error)
{
    g_autofree char *quoted = g_shell_quote(path);

    g_set_error(error, IMPORT_ERROR, 0,
                "only Nsight Systems can read its own reports; "
                "export it, and give the .sqlite file: nsys export --type sqlite %s",
                quoted);
    return false;
}

static bool refuse_utf16(G_GNUC_UNUSED const char *path, G_GNUC_UNUSED struct capture *capture,
                         GError **error)
{
    g_set_error(error, IMPORT_ERROR, 0,
                "it is UTF-16 text, and JSON must be UTF-8; "
                "convert it: iconv -f UTF-16 -t UTF-8 FILE >trace.json");
    return false;
}

static bool looks_like_json(const char *head)
{
    if (g_str_has_prefix(head, BYTE_ORDER_MARK))
        head += strlen(BYTE_ORDER_MARK);
    head += strspn(head, " \t\r\n");
    return *head == '{' || *head == '[';
}

/* Why the file cannot hold a trace of any format, or NULL. */
static const char *find_obstacle(const char *path)
{
    struct stat status;

    if (stat(path, &status) || access(path, R_OK))
        return g_strerror(errno);
    if (!S_ISREG(status.st_mode))
        return "it is a directory or a pipe; name the trace files";
    return status.st_size ? NULL : "it is empty; copy or export the trace again";
}

/* NULL if the format is unknown. */
static importer *find_importer(const char *path)
{
    char head[HEAD_BYTES + 1] = "";
    gzFile file = gzopen(path, "rbe");

    if (!file)
        return NULL;

    int size = gzread(file, head, HEAD_BYTES);
    bool gzipped = !gzdirect(file);
    gzclose(file);

    /* Whatever stops a gzip file this early, the JSON reader will name it. */
    if (looks_like_json(head) || (gzipped && size <= 0))
        return kineto_read;
    if (!gzipped && strcmp(head, "SQLite format 3") == 0)
        return nsys_read;
    if (g_str_has_prefix(head, "NVIDIA Tegra Profiler Report") ||
        g_str_has_suffix(path, ".nsys-rep") || g_str_has_suffix(path, ".qdrep"))
        return refuse_nsys_report;
    if (g_str_has_prefix(head, "\xff\xfe") || g_str_has_prefix(head, "\xfe\xff"))
        return refuse_utf16;
    return NULL;
}

bool import_recognises(const char *path)
{
    return !find_obstacle(path) && find_importer(path);
}

/* "runs/worker0.pt.trace.json.gz" gives "worker0". */
static char *stem_of(const char *path)
{
    static const char *const suffixes[] = {".gz", ".json", ".pt.trace", ".sqlite"};
    char *stem = g_path_get_basename(path);

    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++)
        if (g_str_has_suffix(stem, suffixes[i]) && strlen(stem) > strlen(suffixes[i]))
            stem[strlen(stem) - strlen(suffixes[i])] = '\0';
    stem[MIN(strlen(stem), MAX_STEM_BYTES)] = '\0';
    return stem;
}

static bool convert(const char *path, const struct destination *destination, GError **error)
{
    const char *obstacle = find_obstacle(path);
    importer *read_into = obstacle ? NULL : find_importer(path);

    if (!read_into) {
        g_set_error_literal(
            error, IMPORT_ERROR, 0,
            obstacle ? obstacle
                     : "it is neither a PyTorch profiler trace (JSON that begins with { or [, "
                       "plain or gzipped) nor an uncompressed Nsight Systems SQLite export");
        return false;
    }

    g_autofree char *stem = stem_of(path);
    struct capture *capture = capture_new();
    bool done = read_into(path, capture, error) && capture_store(capture, destination, stem, error);
    capture_free(capture);
    return done;
}

static bool convert_or_undo(const char *path, const struct destination *destination, GError **error)
{
    GPtrArray *created = destination->created;
    guint earlier = created->len;

    if (convert(path, destination, error))
        return true;
    for (guint i = earlier; i < created->len; i++)
        unlink(created->pdata[i]);
    g_ptr_array_set_size(created, (gint)earlier);
    g_prefix_error(error, "cannot import %s: ", path);
    return false;
}

bool import_trace(const char *path, const char *directory, GPtrArray *created, GError **error)
{
    return convert_or_undo(path, &(struct destination){directory, QUICK_LEVEL, created, NULL},
                           error);
}

bool import_trace_compactly(const char *path, const char *directory, GPtrArray *created,
                            GPtrArray *warnings, GError **error)
{
    return convert_or_undo(path, &(struct destination){directory, COMPACT_LEVEL, created, warnings},
                           error);
}
