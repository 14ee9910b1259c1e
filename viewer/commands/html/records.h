/* Numbers equal records alike, so that the page holds each once. A record is a struct of int64_t.
 */
#pragma once

#include "base/json.h"

struct records;

/* Record 0 is all zeros, and stands for any that come after `cap`. */
struct records *records_new(size_t record_size, size_t cap);
void records_free(struct records *records);

int64_t records_add(struct records *records, const void *record);

/* The key `key`: an object with an array for each of `fields`, the names in order, ending in NULL.
 */
void records_write(const struct records *records, struct json *json, const char *key,
                   const char *const *fields);
