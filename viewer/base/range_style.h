/* The words for range styles in exported files. */
#pragma once

#include "tracefile/schema.h"

/* "push/pop". NULL for a style that this version does not know. */
const char *range_style_word(int64_t style);

/* 0 for any other text. */
enum range_style range_style_named(const char *word);
