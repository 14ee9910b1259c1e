#include "quantity.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

struct unit {
    const char *suffix;
    double factor;
};

const char *quantity_scan_integer(const char *text, int64_t *value)
{
    size_t digits = strspn(text, "0123456789");

    *value = 0;
    if (digits == 0 || digits > 15)
        return NULL;
    for (size_t i = 0; i < digits; i++)
        *value = *value * 10 + (text[i] - '0');
    return text + digits;
}

static bool parse_with_units(const char *text, const struct unit *units, int64_t *result)
{
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", NULL);
    char *suffix;
    long double number = strtold_l(text, &suffix, c_locale);

    freelocale(c_locale);
    if (suffix == text || !(number >= 0))
        return false;
    suffix += *suffix == ' ';
    for (; units->suffix; units++) {
        bool matches = strcmp(suffix, units->suffix) == 0 || (number == 0 && !*suffix);
        if (matches && number * units->factor <= 0x1p61) {
            *result = (int64_t)((2 * number * units->factor + 1) / 2);
            return true;
        }
    }
    return false;
}

bool quantity_parse_time(const char *text, bool bare_seconds, int64_t *ns)
{
    static const struct unit units[] = {{"", 1e9},    {"ns", 1},     {"us", 1e3}, {"µs", 1e3},
                                        {"ms", 1e6},  {"s", 1e9},    {"m", 6e10}, {"min", 6e10},
                                        {"h", 36e11}, {"d", 864e11}, {0}};
    return parse_with_units(text, units + !bare_seconds, ns);
}

bool quantity_parse_size(const char *text, int64_t *bytes)
{
    static const struct unit units[] = {
        {"B", 1},   {"kB", 1e3},  {"KB", 1e3},      {"MB", 1e6},      {"M", 1e6},       {"GB", 1e9},
        {"G", 1e9}, {"TB", 1e12}, {"KiB", 1 << 10}, {"MiB", 1 << 20}, {"GiB", 1 << 30}, {0}};
    return parse_with_units(text, units, bytes);
}
