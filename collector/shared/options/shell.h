/* For the commands that our messages tell people to run. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* Whether a POSIX shell could take the word for anything but itself. */
static inline bool shell_needs_quotes(const char *word)
{
    for (const unsigned char *c = (const unsigned char *)word; *c; c++)
        if (*c <= ' ' || strchr("!\"#$&'()*;<>?[\\]^`{|}~\x7f", *c))
            return true;
    return !*word;
}
