/* Writes the parts of a manual to stdout, in the markup of man or as Markdown. All text is plain,
 * and is escaped here; in Markdown, what it has between backquotes stays code. */
#pragma once

struct markup;
extern const struct markup markup_roff, markup_markdown;

/* `purpose` completes the sentence "cutrace ...". */
void markup_title(const struct markup *markup, const char *purpose);
void markup_section(const struct markup *markup, const char *title);
void markup_subsection(const struct markup *markup, const char *title);
void markup_paragraph(const struct markup *markup, const char *text);
void markup_code(const struct markup *markup, const char *lines);

/* Definitions follow the title of their list. */
void markup_list(const struct markup *markup, const char *title);
void markup_definition(const struct markup *markup, const char *term, const char *meaning);
