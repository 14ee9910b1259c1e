#include "kineto_mend.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#define BEFORE_PYTHON_NAME "\"python_function\", \"name\": \""
#define AFTER_PYTHON_NAME "\", \"pid\": "

/* What a division by zero gave, as in `"blocks per SM": inf`, becomes an empty string. */
static void blank_non_number(char *value)
{
    static const char *const words[] = {"N/A", "inf", "nan", "NaN", "Infinity"};
    char *word = value + (*value == '-');

    for (size_t i = 0; i < G_N_ELEMENTS(words) && g_ascii_isalpha(*word); i++) {
        size_t length = strlen(words[i]);
        if (strncmp(word, words[i], length) == 0 && word[length] &&
            strchr(",}\r\n", word[length])) {
            memset(value, ' ', word + length - value);
            value[0] = value[1] = '"';
        }
    }
}

/* A colon that follows a key, and is not just the first character of a string. */
static bool ends_key(const char *colon)
{
    return colon[-1] == '"' && (g_ascii_isalnum(colon[-2]) || colon[-2] == ')' || colon[-2] == '%');
}

static void blank_non_numbers(char *text)
{
    for (char *colon = text; (colon = strchr(colon, ':')); colon++)
        if (colon - text >= 2 && ends_key(colon))
            blank_non_number(colon + 1 + (colon[1] == ' '));
}

/* Whether a string's content, and what follows it, can be JSON. */
static bool is_escaped(const char *at)
{
    for (; *at != '"'; at++) {
        if ((unsigned char)*at < ' ')
            return !*at;
        if (*at != '\\')
            continue;
        if (!*++at)
            return true;
        if (*at == 'u' ? !g_ascii_isxdigit(at[1]) : !strchr("\"\\/bfnrt", *at))
            return false;
    }
    return strchr(",} \t\r\n", at[1]) != NULL;
}

/* The name of a Python call is written unescaped, though it may hold a Windows path or, for
 * generated code, the code itself. */
static void mend_python_names(char *text)
{
    while ((text = strstr(text, BEFORE_PYTHON_NAME))) {
        text += strlen(BEFORE_PYTHON_NAME);
        if (is_escaped(text))
            continue;

        const char *end = strstr(text, AFTER_PYTHON_NAME);
        if (!end)
            return;
        for (; text < end; text++) {
            if (*text == '"')
                *text = '\'';
            else if (*text == '\\')
                *text = '/';
            else if ((unsigned char)*text < ' ')
                *text = ' ';
        }
    }
}

void kineto_mend(char *text)
{
    mend_python_names(text);
    blank_non_numbers(text);
}
