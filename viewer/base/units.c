#include "base/units.h"

#include <glib.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tracefile/schema.h"

G_GNUC_PRINTF(1, 2) static struct human human(const char *format, ...)
{
    struct human result;
    va_list arguments;

    va_start(arguments, format);
    g_vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

struct human human_count(int64_t count)
{
    struct human plain = human("%" PRId64, count), grouped;
    char *out = grouped.text;

    for (size_t i = 0, length = strlen(plain.text); i < length; i++) {
        if (i && (length - i) % 3 == 0 && plain.text[i - 1] != '-')
            *out++ = ',';
        *out++ = plain.text[i];
    }
    *out = '\0';
    return grouped;
}

/* Three figures, in the first of `units` that needs no more. The smallest has no fractions. */
static struct human scaled(double value, const char *const *units)
{
    size_t unit = 0;

    for (; fabs(value) >= 999.5 && units[unit + 1]; unit++)
        value /= 1000;

    int decimals = !unit || fabs(value) >= 99.95 ? 0 : fabs(value) >= 9.995 ? 1 : 2;
    return human("%.*f %s", decimals, value, units[unit]);
}

struct human human_duration(double nanoseconds)
{
    long long seconds = llround(fabs(nanoseconds) / 1e9), minutes = (seconds + 30) / 60;
    const char *sign = nanoseconds < 0 ? "-" : "";

    if (seconds < 120)
        return scaled(nanoseconds, (const char *[]){"ns", "µs", "ms", "s", NULL});
    if (seconds < 3600)
        return human("%s%lldm %02llds", sign, seconds / 60, seconds % 60);
    return human("%s%lldh %02lldm", sign, minutes / 60, minutes % 60);
}

struct human human_time(int64_t nanoseconds)
{
    lldiv_t seconds = lldiv(nanoseconds, 1000000000);

    return human("%s%lld.%09lld s", nanoseconds < 0 ? "-" : "", llabs(seconds.quot),
                 llabs(seconds.rem));
}

struct human human_bytes(double bytes)
{
    return scaled(bytes, (const char *[]){"B", "kB", "MB", "GB", "TB", "PB", NULL});
}

struct human human_rate(double bytes_per_second)
{
    return human("%s/s", human_bytes(bytes_per_second).text);
}

struct human human_percent(double percent)
{
    return percent > 0 && percent < 0.05 ? human("<0.1%%") : human("%.1f%%", percent);
}
