/* Streams a PyTorch trace, an object or a bare array of events, and hands over its records. */
#pragma once

#include "kineto_record.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Called for each whole PLACE_EVENT (its args included) and PLACE_DEVICE, and last for PLACE_ROOT
 * (its distributedInfo included), even if the file is cut or has no root object. */
typedef void record_handler(void *data, enum kineto_place place,
                            const struct kineto_record *record);

/* A file that stops short is no failure: `cut` is then set to a new string that says where. */
bool kineto_json_read(const char *path, record_handler *handler, void *data, char **cut,
                      GError **error);
