/* Puts the page's markup, style and scripts around its data, under a policy that lets it run its
 * own code and reach nothing else. */
#pragma once

#include <stdio.h>

/* `data` is JSON. Write errors are left in the stream. */
void html_write_document(FILE *stream, const char *data, size_t size);
