#include "kineto_repair.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#define BEFORE_NAME "\", \"name\": \""
#define AFTER_NAME "\", \"pid\": "
#define SPACE " \t\r\n"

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

/* `"key": ,` has no room for a null. It gets a 0, under a key that means nothing. */
static void fill_missing_value(char *colon)
{
    if (colon[1] == ' ' && (colon[2] == ',' || colon[2] == '}')) {
        colon[-2] = '?';
        colon[1] = '0';
    }
}

static void repair_values(char *text)
{
    for (char *colon = text; (colon = strchr(colon, ':')); colon++) {
        if (colon - text >= 2 && ends_key(colon)) {
            blank_non_number(colon + 1 + (colon[1] == ' '));
            fill_missing_value(colon);
        }
    }
}

/* Whether a backslash may come before `at`. What is past the end of the text is taken on trust. */
static bool is_escape(const char *at)
{
    if (*at != 'u')
        return strchr("\"\\/bfnrt", *at) != NULL;

    size_t digits = strspn(++at, "0123456789abcdefABCDEF");
    return digits >= 4 || !at[digits];
}

/* The closing quote or the end of the text; NULL if the content cannot be JSON. */
static const char *string_end(const char *at)
{
    for (; *at && *at != '"'; at++) {
        if ((unsigned char)*at < ' ' || (*at == '\\' && !is_escape(at + 1)))
            return NULL;
        at += *at == '\\' && at[1];
    }
    return at;
}

static const char *next_token(const char *at)
{
    return *at ? at + 1 + strspn(at + 1, SPACE) : at;
}

/* Whether a member's string value is followed by the object's end, or by another key. */
static bool is_well_formed(const char *content)
{
    const char *at = string_end(content);

    if (!at)
        return false;
    if (*(at = next_token(at)) != ',')
        return !*at || *at == '}';
    if (*(at = next_token(at)) != '"')
        return !*at;
    at = string_end(at + 1);
    return at && (!*(at = next_token(at)) || *at == ':');
}

/* An event's name is written unescaped. It may be any text of the user's, a Windows path or, for a
 * call of generated code, the code itself. */
static void repair_names(char *text)
{
    while ((text = strstr(text, BEFORE_NAME))) {
        text += strlen(BEFORE_NAME);
        if (is_well_formed(text))
            continue;

        /* Damage of another kind must not turn the next event into part of this name. */
        const char *end = strstr(text, AFTER_NAME);
        if (!end || g_strstr_len(text, end - text, "\"ph\":"))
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

/* Windows paths are also in "traceName" and "Call stack". A backslash at the very start may be the
 * second of a pair. */
static void repair_backslashes(char *text)
{
    for (text += strspn(text, "\\"); (text = strchr(text, '\\')) && text[1]; text += 2)
        if (!is_escape(text + 1))
            *text = '/';
}

void kineto_repair(char *text)
{
    repair_names(text);
    repair_backslashes(text);
    repair_values(text);
}
