#include "schedule.h"

#include <string.h>

#include "quantity.h"

static int64_t *field_named(struct schedule *schedule, const char *name, size_t length)
{
    const struct {
        const char *name;
        int64_t *field;
    } fields[] = {
        {"skip_first", &schedule->skip_first},
        {"skip_first_wait", &schedule->skip_first_wait},
        {"wait", &schedule->wait},
        {"warmup", &schedule->warmup},
        {"active", &schedule->active},
        {"repeat", &schedule->repeat},
    };

    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        if (strlen(fields[i].name) == length && memcmp(fields[i].name, name, length) == 0)
            return fields[i].field;
    return NULL;
}

const char *schedule_parse(const char *text, struct schedule *schedule)
{
    *schedule = (struct schedule){0};
    while (*text) {
        size_t length = strcspn(text, "=");
        int64_t *field = text[length] ? field_named(schedule, text, length) : NULL;
        text = field ? quantity_scan_integer(text + length + 1, field) : NULL;
        if (!text || (*text && *text != ','))
            return "a list of NAME=N, of skip_first, skip_first_wait, wait, warmup, active and "
                   "repeat";
        text += strspn(text, ", ");
    }
    return schedule->active ? NULL : "a list that has active=N, with N above 0";
}

bool schedule_is_over(const struct schedule *schedule, int64_t step)
{
    int64_t cycle = schedule->wait + schedule->warmup + schedule->active;
    int64_t first = schedule->skip_first - (schedule->skip_first_wait ? schedule->wait : 0);

    return schedule->repeat && (step - first) / cycle >= schedule->repeat;
}

enum step_action schedule_action(const struct schedule *schedule, int64_t step)
{
    int64_t cycle = schedule->wait + schedule->warmup + schedule->active;

    if (step < schedule->skip_first || schedule_is_over(schedule, step))
        return STEP_SKIP;
    step += (schedule->skip_first_wait ? schedule->wait : 0) - schedule->skip_first;
    if (step % cycle < schedule->wait)
        return STEP_SKIP;
    return step % cycle < schedule->wait + schedule->warmup ? STEP_WARM_UP : STEP_RECORD;
}
