#include "base/progress.h"

#include <glib.h>
#include <stdio.h>

#include "base/terminal.h"

enum {
    FIRST_DRAW_US = 1000 * 1000,
    REDRAW_US = 100 * 1000,
    BAR_WIDTH = 20
};

static bool silenced;

struct progress progress_begin(const char *title, uint64_t total)
{
    static int64_t first_began; /* several short stages can add up to a long wait */
    bool wanted = total && terminal_takes_escapes(stderr);

    if (wanted && !first_began)
        first_began = g_get_monotonic_time();
    return (struct progress){title, total, wanted ? first_began + FIRST_DRAW_US : INT64_MAX, false};
}

void progress_update(struct progress *progress, uint64_t done)
{
    static const char bar[] = "====================";
    int64_t now = g_get_monotonic_time();

    if (silenced || now < progress->next_draw)
        return;

    double share = (double)MIN(done, progress->total) / progress->total;
    fprintf(stderr, "\r%s [%-*.*s] %3.0f%%\033[K\r", progress->title, BAR_WIDTH,
            (int)(share * BAR_WIDTH), bar, 100 * share);
    progress->next_draw = now + REDRAW_US;
    progress->drawn = true;
}

void progress_end(struct progress *progress)
{
    if (progress->drawn && !silenced)
        fputs("\033[K", stderr);
    progress->drawn = false;
}

void progress_silence(void)
{
    if (!silenced && terminal_takes_escapes(stderr))
        fputs("\033[K", stderr);
    silenced = true;
}
