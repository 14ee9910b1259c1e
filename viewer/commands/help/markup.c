#include "commands/help/markup.h"

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

struct element {
    const char *before, *after;
};

struct markup {
    struct element title, section, subsection, paragraph, code, list, term, meaning;
    void (*put_prose)(const char *text);
    void (*put_code)(const char *text);
    bool sections_in_capitals;
};

/* Hyphens and quotes are spelled out so that commands can be pasted from the page. */
static void put_roff(const char *text)
{
    static const char *const escapes[128] = {
        ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq",
        ['`'] = "\\(ga", ['~'] = "\\(ti", ['^'] = "\\(ha",
    };

    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        if (c == '.' && (at == text || at[-1] == '\n'))
            fputs("\\&", stdout);
        if (c >= G_N_ELEMENTS(escapes))
            printf("\\[u%04X]", c);
        else if (escapes[c])
            fputs(escapes[c], stdout);
        else
            putchar(*at);
    }
}

static void put_markdown(const char *text)
{
    for (bool in_code = false; *text; text++) {
        in_code ^= *text == '`';
        if (!in_code && strchr("\\*<[", *text))
            putchar('\\');
        putchar(*text);
    }
}

static void put_verbatim(const char *text)
{
    fputs(text, stdout);
}

const struct markup markup_roff = {
    .title = {".TH CUTRACE 1 \"\" \"cutrace " CUTRACE_VERSION "\" \"User Commands\"\n"
              ".nh\n.ad l\n.SH NAME\ncutrace \\- ",
              "\n"},
    .section = {".SH \"", "\"\n"},
    .subsection = {".SS \"", "\"\n"},
    .paragraph = {".PP\n", "\n"},
    .code = {".PP\n.nf\n", "\n.fi\n"},
    .list = {".PP\n", ":\n"},
    .term = {".TP\n\\fB", "\\fR\n"},
    .meaning = {"", "\n"},
    .put_prose = put_roff,
    .put_code = put_roff,
    .sections_in_capitals = true,
};

const struct markup markup_markdown = {
    .title = {"<!-- To refresh: build/cutrace help --manual markdown > docs/reference.md -->\n"
              "# Reference\n\ncutrace ",
              ".\n"},
    .section = {"\n## ", "\n"},
    .subsection = {"\n### ", "\n"},
    .paragraph = {"\n", "\n"},
    .code = {"\n```text\n", "\n```\n"},
    .list = {"\n", ":\n\n"},
    .term = {"- `", "`: "},
    .meaning = {"", "\n"},
    .put_prose = put_markdown,
    .put_code = put_verbatim,
};

static void put_element(struct element element, void (*put)(const char *), const char *text)
{
    fputs(element.before, stdout);
    put(text);
    fputs(element.after, stdout);
}

void markup_title(const struct markup *markup, const char *purpose)
{
    put_element(markup->title, markup->put_prose, purpose);
}

void markup_section(const struct markup *markup, const char *title)
{
    g_autofree char *capitals = g_ascii_strup(title, -1);

    put_element(markup->section, markup->put_prose,
                markup->sections_in_capitals ? capitals : title);
}

void markup_subsection(const struct markup *markup, const char *title)
{
    put_element(markup->subsection, markup->put_prose, title);
}

void markup_paragraph(const struct markup *markup, const char *text)
{
    put_element(markup->paragraph, markup->put_prose, text);
}

void markup_code(const struct markup *markup, const char *lines)
{
    put_element(markup->code, markup->put_code, lines);
}

void markup_list(const struct markup *markup, const char *title)
{
    put_element(markup->list, markup->put_prose, title);
}

void markup_definition(const struct markup *markup, const char *term, const char *meaning)
{
    put_element(markup->term, markup->put_code, term);
    put_element(markup->meaning, markup->put_prose, meaning);
}
