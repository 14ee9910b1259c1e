#include "base/range_style.h"

#include <glib.h>

static const char *const words[] = {
    [RANGE_PUSH_POP] = "push/pop", [RANGE_START_END] = "start/end",
    [RANGE_MARK] = "mark",         [RANGE_ANNOTATION] = "annotation",
    [RANGE_OPERATOR] = "operator", [RANGE_PYTHON] = "python",
    [RANGE_STEP] = "step",         [RANGE_OVERHEAD] = "overhead",
};

const char *range_style_word(int64_t style)
{
    return (uint64_t)style < G_N_ELEMENTS(words) ? words[style] : NULL;
}

enum range_style range_style_named(const char *word)
{
    for (size_t style = RANGE_PUSH_POP; *word && style < G_N_ELEMENTS(words); style++)
        if (g_str_equal(word, words[style]))
            return style;
    return 0;
}
