#include "trigger.h"

#include <string.h>

static const char placeholder[] = "{n}";

/* A folded name has the placeholder where its number was. */
static size_t number_length(const char *text)
{
    return strncmp(text, placeholder, strlen(placeholder)) == 0 ? strlen(placeholder)
                                                                : strspn(text, "0123456789");
}

static bool is_only_a_counter(const char *text)
{
    if (!*text)
        return true;
    text += strspn(text, " #_-=:[(");
    return number_length(text) && !text[strspn(text, "0123456789{n}/ ])")];
}

/* "step 1" must not take the 2 of "step 12" for a counter. */
static bool is_inside_a_number(const char *start, const char *at)
{
    return at > start && strspn(at - 1, "0123456789") > 1;
}

static bool glob_matches(const char *pattern, const char *end, const char *name)
{
    const char *start = name, *after_star = NULL, *star_took = NULL;

    for (;;) {
        if (pattern == end && !is_inside_a_number(start, name) && is_only_a_counter(name))
            return true;
        if (pattern < end && *pattern == '*') {
            after_star = ++pattern;
            star_took = name;
        } else if (pattern < end && *pattern == '{' && number_length(pattern) &&
                   number_length(name)) {
            pattern += strlen(placeholder);
            name += number_length(name);
        } else if (pattern < end && *name && (*pattern == '?' || *pattern == *name)) {
            pattern++;
            name++;
        } else if (after_star && *star_took) {
            pattern = after_star;
            name = ++star_took;
        } else {
            return false;
        }
    }
}

bool trigger_matches(const char *pattern, const char *name, const char *domain)
{
    const char *at = strrchr(pattern, '@');

    if (at && (strcmp(at + 1, domain) == 0 || strcmp(at + 1, "*") == 0) &&
        glob_matches(pattern, at, name))
        return true;
    return glob_matches(pattern, pattern + strlen(pattern), name);
}
