#include "run/pattern.h"

#include <fnmatch.h>
#include <string.h>

#include "base/signature.h"

static bool is_glob(const char *pattern)
{
    return strpbrk(pattern, "*?[");
}

static bool splits_number(const char *name, const char *at)
{
    return at > name && g_ascii_isdigit(at[-1]) && g_ascii_isdigit(at[0]);
}

bool pattern_matches_range(const char *pattern, const char *name)
{
    for (const char *at = name; (at = strstr(at, pattern)); at++)
        if (!splits_number(name, at) && !splits_number(name, at + strlen(pattern)))
            return true;
    return is_glob(pattern) && fnmatch(pattern, name, 0) == 0;
}

bool pattern_matches_kernel(const char *pattern, const char *name)
{
    if (strstr(name, pattern))
        return true;
    if (!is_glob(pattern))
        return false;

    g_autofree char *base = name_base(name);
    return fnmatch(pattern, name, 0) == 0 || fnmatch(pattern, base, 0) == 0 ||
           fnmatch(pattern, name_unqualified(base), 0) == 0;
}
