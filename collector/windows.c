#include "windows.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    MAX_SEEN = 24,
    RECENT_WINDOWS = 64,
};

#define CONTROL_PERIOD (50 * MILLISECONDS)

struct windows {
    struct tables *tables;
    struct facts *facts;
    struct channel *channel;
    const struct process_info *process;

    uint32_t holds; /* as of the record being handled, not of now */
    uint32_t ever_held, ever_released;
    uint64_t opened; /* how many windows have been */
    int64_t opened_at, unwritten_since;
    struct window_row recent[RECENT_WINDOWS];     /* closed ones, by number modulo the size */
    uint32_t first_correlation, last_correlation; /* in the latest window; 0 before its first */

    char *control_path;
    int64_t control_read_at;
    int64_t opens_at, closes_at;

    bool awaits_step, is_explained;
    GPtrArray *seen[SEEN_KINDS];
};

bool windows_are_open(const struct windows *windows)
{
    return !windows->holds;
}

uint64_t windows_stamp(const struct windows *windows)
{
    return windows->opened - windows_are_open(windows);
}

bool windows_were_open_since(const struct windows *windows, uint64_t stamp)
{
    return windows->opened != stamp;
}

static void write_until(struct windows *windows, int64_t time)
{
    int64_t start = windows->unwritten_since;

    windows->unwritten_since = MAX(start, time);
    tables_add(windows->tables, TABLE_WINDOW, &(struct window_row){start, MAX(time - start, 0)});
}

static enum window_change change_hold(struct windows *windows, uint32_t hold, bool held,
                                      int64_t time)
{
    bool was_open = !windows->holds;

    windows->holds = held ? windows->holds | hold : windows->holds & ~hold;
    *(held ? &windows->ever_held : &windows->ever_released) |= hold;
    if (was_open && windows->holds) {
        write_until(windows, time);
        windows->recent[windows->opened % RECENT_WINDOWS] =
            (struct window_row){windows->opened_at, time - windows->opened_at};
        return WINDOW_CLOSED;
    }
    if (!was_open && !windows->holds) {
        windows->opened++;
        windows->opened_at = windows->unwritten_since = time;
        windows->first_correlation = 0;
        return WINDOW_OPENED;
    }
    return WINDOW_UNCHANGED;
}

enum window_change windows_set_hold(struct windows *windows, uint32_t hold, bool held, int64_t time)
{
    return change_hold(windows, hold & (HOLD_SCHEDULE | HOLD_CAPTURE), held, time);
}

static enum window_change decide_hold(struct windows *windows, enum hold hold, bool held,
                                      int64_t now)
{
    if (!!(windows->holds & hold) == held)
        return WINDOW_UNCHANGED;
    if (held)
        windows->channel->holds |= hold;
    else
        windows->channel->holds &= ~hold;
    return change_hold(windows, hold, held, now);
}

static bool is_paused(const struct windows *windows)
{
    int fd = open(windows->control_path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    char word[16] = "";

    if (fd >= 0) {
        if (read(fd, word, sizeof word - 1) < 0)
            *word = '\0';
        close(fd);
    }
    return g_str_has_prefix(word, CONTROL_STOP) ||
           (windows->process->options.paused && !g_str_has_prefix(word, CONTROL_START));
}

enum window_change windows_poll(struct windows *windows, int64_t now)
{
    enum window_change change =
        decide_hold(windows, HOLD_TIME, now < windows->opens_at || now >= windows->closes_at, now);

    if (!change && now - windows->control_read_at >= CONTROL_PERIOD) {
        windows->control_read_at = now;
        change = decide_hold(windows, HOLD_PAUSED, is_paused(windows), now);
    }
    return change;
}

struct windows *windows_new(struct tables *tables, struct facts *facts, struct channel *channel,
                            const struct process_info *process, int64_t now)
{
    const struct options *options = &process->options;
    struct windows *windows = g_new(struct windows, 1);
    int64_t run_start = process->run_wall_start - facts_wall_offset(facts);

    *windows =
        (struct windows){.tables = tables, .facts = facts, .channel = channel, .process = process};
    windows->control_path =
        g_strdup_printf("%s/" CONTROL_FILE_FORMAT, options->output, options->run_id);
    windows->opens_at = options->delay_ns ? run_start + options->delay_ns : INT64_MIN;
    windows->closes_at =
        options->duration_ns ? run_start + options->delay_ns + options->duration_ns : INT64_MAX;
    windows->awaits_step = *options->step;
    for (enum seen_kind kind = 0; kind < SEEN_KINDS; kind++)
        windows->seen[kind] = g_ptr_array_new_with_free_func(g_free);

    windows->holds = windows->ever_held =
        (windows->channel->holds & (HOLD_SCHEDULE | HOLD_CAPTURE)) |
        (now < windows->opens_at || now >= windows->closes_at ? HOLD_TIME : 0) |
        (is_paused(windows) ? HOLD_PAUSED : 0);
    windows->channel->holds = windows->holds;
    windows->opened = !windows->holds;
    windows->unwritten_since = windows->process->start;
    if (windows->holds) /* an empty one, since a trace with none was recorded throughout */
        write_until(windows, windows->unwritten_since);
    return windows;
}

void windows_free(struct windows *windows)
{
    for (enum seen_kind kind = 0; kind < SEEN_KINDS; kind++)
        g_ptr_array_unref(windows->seen[kind]);
    g_free(windows->control_path);
    g_free(windows);
}

void windows_write(struct windows *windows, int64_t drained_until)
{
    /* When we are behind, a record still to come may close it before now. */
    if (windows_are_open(windows) && windows->ever_held)
        write_until(windows, drained_until);
}

/* Ids are given as calls begin, and wrap, whereas calls come here as they end. */
void windows_saw_launch(struct windows *windows, uint32_t correlation, int64_t start)
{
    if (start < windows->opened_at)
        return;
    if (!windows->first_correlation)
        windows->first_correlation = windows->last_correlation = correlation;
    else if ((int32_t)(correlation - windows->last_correlation) > 0)
        windows->last_correlation = correlation;
    else if ((int32_t)(correlation - windows->first_correlation) < 0)
        windows->first_correlation = correlation;
}

bool windows_may_have_launched(const struct windows *windows, uint32_t correlation)
{
    return !windows->ever_held || (windows->first_correlation &&
                                   correlation - windows->first_correlation <=
                                       windows->last_correlation - windows->first_correlation);
}

bool windows_were_open_at(const struct windows *windows, int64_t time)
{
    if (!windows->ever_held || (windows_are_open(windows) && time >= windows->opened_at))
        return true;
    for (const struct window_row *window = windows->recent;
         window < windows->recent + RECENT_WINDOWS; window++)
        if (time >= window->start && time - window->start < window->duration)
            return true;
    return false;
}

static bool awaits_capture(const struct windows *windows)
{
    return windows->ever_held & ~windows->ever_released & HOLD_CAPTURE;
}

void windows_saw(struct windows *windows, enum seen_kind kind, string_id name)
{
    GPtrArray *seen = windows->seen[kind];

    if (G_LIKELY(!windows->awaits_step && !awaits_capture(windows)) || seen->len == MAX_SEEN)
        return;

    g_autofree char *text = g_strndup(catalog_text(windows->tables->catalog, name), 60);
    if (!g_ptr_array_find_with_equal_func(seen, text, g_str_equal, NULL))
        g_ptr_array_add(seen, g_steal_pointer(&text));
}

void windows_saw_step(struct windows *windows)
{
    windows->awaits_step = false;
}

static void explain_trigger(struct windows *windows, const char *flag, const char *pattern,
                            enum seen_kind kind)
{
    static const char *const kinds[SEEN_KINDS] = {"NVTX ranges", "CUDA calls", "Python functions"};
    const GPtrArray *seen = windows->seen[kind];
    g_autoptr(GString) text = g_string_new(NULL);

    g_string_printf(text, "%s '%s' never matched. %s seen: %s", flag, pattern, kinds[kind],
                    seen->len ? "" : "none");
    for (guint i = 0; i < seen->len; i++)
        g_string_append_printf(text, "%s'%s'", i ? ", " : "", (char *)seen->pdata[i]);
    g_string_append(text, seen->len == MAX_SEEN ? ", and more." : ".");
    facts_note(windows->facts, NOTE_WARNING, text->str);
}

void windows_explain_if_never_opened(struct windows *windows)
{
    const struct options *options = &windows->process->options;
    uint32_t never_released = windows->opened ? 0 : windows->ever_held & ~windows->ever_released;
    bool names_function = g_str_has_prefix(options->step, STEP_PYTHON_PREFIX);

    if (windows->is_explained)
        return;
    windows->is_explained = true;
    if (windows->awaits_step)
        explain_trigger(windows, "--step", options->step,
                        names_function                          ? SEEN_FUNCTION
                        : g_str_has_prefix(options->step, "cu") ? SEEN_CALL
                                                                : SEEN_RANGE);
    else if (never_released & HOLD_SCHEDULE)
        facts_note(windows->facts, NOTE_WARNING,
                   "Nothing was recorded: the program ended before the first step that --schedule "
                   "chose.");
    if (awaits_capture(windows))
        explain_trigger(windows, "--capture-range", options->capture_range, SEEN_RANGE);
    if (never_released & HOLD_TIME)
        facts_note(windows->facts, NOTE_WARNING,
                   "Nothing was recorded: the process did not run in the time that --delay and "
                   "--duration chose.");
    if (never_released & HOLD_PAUSED)
        facts_note(windows->facts, NOTE_WARNING,
                   "Nothing was recorded: the run was paused throughout. Use `cutrace start` while "
                   "it runs.");
}
