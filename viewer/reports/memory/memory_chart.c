#include "reports/memory/memory_chart.h"

#include "base/terminal.h"
#include "base/units.h"

enum {
    CHART_ROWS = 4,
    CHART_MARGIN = 12, /* for its scale */
    CHART_MAX_WIDTH = 100,
};

/* The highest level in each of `width` equal parts of the series' time. */
static int64_t *highest_levels(const GArray *series, size_t width)
{
    const struct memory_point *points = (const struct memory_point *)series->data;
    double span = (double)(points[series->len - 1].time - points[0].time) + 1;
    int64_t *levels = g_new0(int64_t, width);

    for (size_t i = 0, column = 0; i < series->len; i++) {
        int64_t until = points[MIN(i + 1, series->len - 1)].time - points[0].time;
        size_t last = MIN((size_t)(until / span * width), width - 1);

        levels[column] = MAX(levels[column], points[i].allocated);
        while (column < last)
            levels[++column] = points[i].allocated;
    }
    return levels;
}

void memory_chart_print(FILE *stream, const struct memory_usage *usage)
{
    static const char *const eighths[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    size_t width = MIN(terminal_width(stream) - CHART_MARGIN, CHART_MAX_WIDTH);
    g_autofree int64_t *levels = highest_levels(usage->series, width);
    double peak = (double)MAX(usage->peak.allocated, 1);

    for (int row = CHART_ROWS; row-- > 0;) {
        fprintf(stream, "%*s  ", CHART_MARGIN - 2,
                row == CHART_ROWS - 1 ? human_bytes(peak).text
                : row == 0            ? "0"
                                      : "");
        for (size_t column = 0; column < width; column++) {
            double filled = 8 * (levels[column] / peak * CHART_ROWS - row) + 0.5;
            fputs(eighths[(int)CLAMP(filled, 0, 8)], stream);
        }
        fputc('\n', stream);
    }
}
