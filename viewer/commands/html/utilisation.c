#include "commands/html/utilisation.h"

enum {
    MOST_BINS = 4096,
    FEWEST_BINS = 64,
    BINS_OF_ALL_DEVICES = 1 << 17,
};

struct utilisation *utilisation_new(size_t device_count, int64_t start)
{
    struct utilisation *utilisation = g_new0(struct utilisation, 1);

    utilisation->start = start;
    utilisation->by_device = g_new0(struct usage_bin *, device_count);
    utilisation->covered = g_new0(struct usage_bin, device_count);
    utilisation->device_count = device_count;
    utilisation->max_bins = CLAMP(BINS_OF_ALL_DEVICES / device_count, FEWEST_BINS, MOST_BINS);
    return utilisation;
}

void utilisation_free(struct utilisation *utilisation)
{
    if (!utilisation)
        return;
    for (size_t i = 0; i < utilisation->device_count; i++)
        g_free(utilisation->by_device[i]);
    g_free(utilisation->by_device);
    g_free(utilisation->covered);
    g_free(utilisation);
}

static void widen_bins(struct utilisation *utilisation)
{
    for (size_t device = 0; device < utilisation->device_count; device++) {
        struct usage_bin *bins = utilisation->by_device[device];

        for (size_t i = 1; bins && i < utilisation->bin_count; i++) {
            for (enum usage usage = 0; usage < USAGES; usage++)
                bins[i / 2].ns[usage] += bins[i].ns[usage];
            bins[i] = (struct usage_bin){0};
        }
    }
    utilisation->bin_ns *= 2;
    utilisation->bin_count = (utilisation->bin_count + 1) / 2;
}

static size_t bin_at(const struct utilisation *utilisation, int64_t time)
{
    return (time - utilisation->start) >> __builtin_ctzll(utilisation->bin_ns);
}

/* Adds a stretch to the union of `usage` and all that outranks it. */
static void spread(const struct utilisation *utilisation, struct usage_bin *bins, enum usage usage,
                   int64_t from, int64_t to)
{
    for (size_t bin = bin_at(utilisation, from); from < to; bin++) {
        int64_t edge = MIN(to, utilisation->start + (int64_t)(bin + 1) * utilisation->bin_ns);

        bins[bin].ns[usage] += edge - from;
        if (usage + 1 < USAGES)
            bins[bin].ns[usage + 1] -= edge - from;
        from = edge;
    }
}

/* A usage's time is the union of its work and all that outranks it, less the union of the latter
 * alone. With work in order, each union is known by how far it reaches. */
void utilisation_add(struct utilisation *utilisation, const struct gpu_row *work, enum usage usage)
{
    struct usage_bin **bins = &utilisation->by_device[work->device];
    int64_t *covered = utilisation->covered[work->device].ns;
    int64_t end = work->start + work->duration;

    utilisation->bin_ns = MAX(utilisation->bin_ns, 1);
    if (!*bins)
        *bins = g_new0(struct usage_bin, utilisation->max_bins);
    while (bin_at(utilisation, end) >= utilisation->max_bins)
        widen_bins(utilisation);
    utilisation->bin_count = MAX(utilisation->bin_count, bin_at(utilisation, end) + 1);

    for (; usage < USAGES; usage++) {
        spread(utilisation, *bins, usage, MAX(work->start, covered[usage]), end);
        covered[usage] = MAX(covered[usage], end);
    }
}
