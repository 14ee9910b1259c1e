#include "decimal.h"

#include <glib.h>

/* Farther than any token is long, so an exponent can stop growing here. */
#define EXPONENT_LIMIT INT64_C(100000000)

static const char *skip_digits(const char *at, const char *end)
{
    while (at < end && (unsigned)(*at - '0') < 10)
        at++;
    return at;
}

static bool parse_exponent(const char *at, const char *end, int64_t *exponent)
{
    if (g_ascii_tolower(*at++) != 'e' || at == end)
        return false;

    bool negative = *at == '-';
    at += *at == '-' || *at == '+';
    if (at == end || skip_digits(at, end) != end)
        return false;
    for (; at < end; at++)
        *exponent = MIN(*exponent * 10 + (*at - '0'), EXPONENT_LIMIT);
    if (negative)
        *exponent = -*exponent;
    return true;
}

static bool append_digit(int64_t *value, int digit)
{
    return !__builtin_mul_overflow(*value, 10, value) &&
           !__builtin_add_overflow(*value, digit, value);
}

bool decimal_parse(const char *text, size_t length, int scale, int64_t *value)
{
    const char *end = text + length;
    bool negative = length && *text == '-';
    const char *at = text + negative, *point = skip_digits(at, end);
    const char *digits_end = point < end && *point == '.' ? skip_digits(point + 1, end) : point;
    int64_t exponent = 0, result = 0;

    if (point == at || (digits_end < end && !parse_exponent(digits_end, end, &exponent)))
        return false;

    int64_t whole_digits = point - at + exponent + scale;
    for (; at < digits_end && (whole_digits > 0 || at == point); at++) {
        if (at == point)
            continue;
        if (!append_digit(&result, *at - '0'))
            return false;
        whole_digits--;
    }
    if (at < digits_end && whole_digits == 0 && *at >= '5' &&
        __builtin_add_overflow(result, 1, &result))
        return false;
    for (; whole_digits > 0 && result; whole_digits--)
        if (!append_digit(&result, 0))
            return false;
    *value = negative ? -result : result;
    return true;
}
