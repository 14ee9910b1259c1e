#include "windows.h"

#include <fcntl.h>
#include <unistd.h>

#include "allocations.h"
#include "facts.h"

enum {
    MAX_SEEN = 24
};

#define CONTROL_PERIOD (50 * MILLISECONDS)

struct windows {
    uint32_t holds; /* as of the record being handled, not of now */
    uint32_t ever_held, ever_released;
    uint64_t opened; /* how many windows have been */
    int64_t opened_at, unwritten_since;
    uint32_t first_correlation, last_correlation; /* in the latest window; 0 before its first */

    char *control_path;
    int64_t control_read_at;
    int64_t opens_at, closes_at;

    bool awaits_step, is_explained;
    GPtrArray *seen[SEEN_KINDS];
};

bool windows_are_open(const struct collector *collector)
{
    return !collector->windows->holds;
}

uint64_t windows_stamp(const struct collector *collector)
{
    return collector->windows->opened - windows_are_open(collector);
}

bool windows_were_open_since(const struct collector *collector, uint64_t stamp)
{
    return collector->windows->opened != stamp;
}

static void write_until(struct collector *collector, int64_t time)
{
    int64_t start = collector->windows->unwritten_since;

    collector->windows->unwritten_since = MAX(start, time);
    collector_write(collector, TABLE_WINDOW, &(struct window_row){start, MAX(time - start, 0)});
}

static void change_hold(struct collector *collector, uint32_t hold, bool held, int64_t time)
{
    struct windows *windows = collector->windows;
    bool was_open = !windows->holds;

    windows->holds = held ? windows->holds | hold : windows->holds & ~hold;
    *(held ? &windows->ever_held : &windows->ever_released) |= hold;
    if (was_open && windows->holds) {
        write_until(collector, time);
    } else if (!was_open && !windows->holds) {
        windows->opened++;
        windows->opened_at = windows->unwritten_since = time;
        windows->first_correlation = 0;
        allocations_reveal(collector, time);
    }
}

void windows_set_hold(struct collector *collector, uint32_t hold, bool held, int64_t time)
{
    change_hold(collector, hold & (HOLD_SCHEDULE | HOLD_CAPTURE), held, time);
}

static bool decide_hold(struct collector *collector, enum hold hold, bool held)
{
    if (!!(collector->windows->holds & hold) == held)
        return false;
    if (held)
        collector->channel->holds |= hold;
    else
        collector->channel->holds &= ~hold;
    change_hold(collector, hold, held, collector->now);
    return true;
}

static bool is_paused(const struct collector *collector)
{
    int fd = open(collector->windows->control_path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    char word[16] = "";

    if (fd >= 0) {
        if (read(fd, word, sizeof word - 1) < 0)
            *word = '\0';
        close(fd);
    }
    return g_str_has_prefix(word, CONTROL_STOP) ||
           (collector->options->paused && !g_str_has_prefix(word, CONTROL_START));
}

bool windows_poll(struct collector *collector)
{
    struct windows *windows = collector->windows;
    int64_t now = collector->now;
    bool changed =
        decide_hold(collector, HOLD_TIME, now < windows->opens_at || now >= windows->closes_at);

    if (now - windows->control_read_at >= CONTROL_PERIOD) {
        windows->control_read_at = now;
        changed |= decide_hold(collector, HOLD_PAUSED, is_paused(collector));
    }
    return changed;
}

void windows_begin(struct collector *collector)
{
    const struct options *options = collector->options;
    struct windows *windows = collector->windows = g_new0(struct windows, 1);
    int64_t run_start = collector->process.run_wall_start - facts_wall_offset(collector);

    windows->control_path =
        g_strdup_printf("%s/" CONTROL_FILE_FORMAT, options->output, options->run_id);
    windows->opens_at = options->delay_ns ? run_start + options->delay_ns : INT64_MIN;
    windows->closes_at =
        options->duration_ns ? run_start + options->delay_ns + options->duration_ns : INT64_MAX;
    windows->awaits_step = *options->step;
    for (enum seen_kind kind = 0; kind < SEEN_KINDS; kind++)
        windows->seen[kind] = g_ptr_array_new_with_free_func(g_free);

    windows->holds = windows->ever_held =
        (collector->channel->holds & (HOLD_SCHEDULE | HOLD_CAPTURE)) |
        (collector->now < windows->opens_at || collector->now >= windows->closes_at ? HOLD_TIME
                                                                                    : 0) |
        (is_paused(collector) ? HOLD_PAUSED : 0);
    collector->channel->holds = windows->holds;
    windows->opened = !windows->holds;
    windows->unwritten_since = collector->process.start;
    if (windows->holds) /* an empty one, since a trace with none was recorded throughout */
        write_until(collector, windows->unwritten_since);
}

void windows_free(struct windows *windows)
{
    if (!windows)
        return;
    for (enum seen_kind kind = 0; kind < SEEN_KINDS; kind++)
        g_ptr_array_unref(windows->seen[kind]);
    g_free(windows->control_path);
    g_free(windows);
}

void windows_write(struct collector *collector)
{
    /* When we are behind, a record still to come may close it before now. */
    if (windows_are_open(collector) && collector->windows->ever_held)
        write_until(collector, collector->drained_until);
}

/* Ids are given as calls begin, and wrap, whereas calls come here as they end. */
void windows_saw_launch(struct collector *collector, uint32_t correlation, int64_t start)
{
    struct windows *windows = collector->windows;

    if (start < windows->opened_at)
        return;
    if (!windows->first_correlation)
        windows->first_correlation = windows->last_correlation = correlation;
    else if ((int32_t)(correlation - windows->last_correlation) > 0)
        windows->last_correlation = correlation;
    else if ((int32_t)(correlation - windows->first_correlation) < 0)
        windows->first_correlation = correlation;
}

bool windows_may_have_launched(const struct collector *collector, uint32_t correlation)
{
    const struct windows *windows = collector->windows;

    return !windows->ever_held || (windows->first_correlation &&
                                   correlation - windows->first_correlation <=
                                       windows->last_correlation - windows->first_correlation);
}

static bool awaits_capture(const struct windows *windows)
{
    return windows->ever_held & ~windows->ever_released & HOLD_CAPTURE;
}

void windows_saw(struct collector *collector, enum seen_kind kind, string_id name)
{
    const struct windows *windows = collector->windows;
    GPtrArray *seen = windows->seen[kind];

    if (G_LIKELY(!windows->awaits_step && !awaits_capture(windows)) || seen->len == MAX_SEEN)
        return;

    g_autofree char *text = g_strndup(catalog_text(collector->catalog, name), 60);
    if (!g_ptr_array_find_with_equal_func(seen, text, g_str_equal, NULL))
        g_ptr_array_add(seen, g_steal_pointer(&text));
}

void windows_saw_step(struct collector *collector)
{
    collector->windows->awaits_step = false;
}

static void explain_trigger(struct collector *collector, const char *flag, const char *pattern,
                            enum seen_kind kind)
{
    static const char *const kinds[SEEN_KINDS] = {"NVTX ranges", "CUDA calls", "Python functions"};
    const GPtrArray *seen = collector->windows->seen[kind];
    g_autoptr(GString) text = g_string_new(NULL);

    g_string_printf(text, "%s '%s' never matched. %s seen: %s", flag, pattern, kinds[kind],
                    seen->len ? "" : "none");
    for (guint i = 0; i < seen->len; i++)
        g_string_append_printf(text, "%s'%s'", i ? ", " : "", (char *)seen->pdata[i]);
    g_string_append(text, seen->len == MAX_SEEN ? ", and more." : ".");
    facts_note(collector, NOTE_WARNING, text->str);
}

void windows_explain_if_never_opened(struct collector *collector)
{
    const struct options *options = collector->options;
    struct windows *windows = collector->windows;
    uint32_t never_released = windows->opened ? 0 : windows->ever_held & ~windows->ever_released;
    bool names_function = g_str_has_prefix(options->step, STEP_PYTHON_PREFIX);

    if (windows->is_explained)
        return;
    windows->is_explained = true;
    if (windows->awaits_step)
        explain_trigger(collector, "--step", options->step,
                        names_function                          ? SEEN_FUNCTION
                        : g_str_has_prefix(options->step, "cu") ? SEEN_CALL
                                                                : SEEN_RANGE);
    else if (never_released & HOLD_SCHEDULE)
        facts_note(collector, NOTE_WARNING,
                   "Nothing was recorded: the program ended before the first step that --schedule "
                   "chose.");
    if (awaits_capture(windows))
        explain_trigger(collector, "--capture-range", options->capture_range, SEEN_RANGE);
    if (never_released & HOLD_TIME)
        facts_note(collector, NOTE_WARNING,
                   "Nothing was recorded: the process did not run in the time that --delay and "
                   "--duration chose.");
    if (never_released & HOLD_PAUSED)
        facts_note(collector, NOTE_WARNING,
                   "Nothing was recorded: the run was paused throughout. Use `cutrace start` while "
                   "it runs.");
}
