/* What a PyTorch event means: each function fills in an item, times aside, from a record. */
#pragma once

#include "capture.h"
#include "kineto_record.h"

typedef void event_converter(struct capture *capture, const struct kineto_record *record,
                             struct import_item *item);

event_converter kineto_runtime_call, kineto_driver_call, kineto_poll;
event_converter kineto_kernel, kineto_memcpy, kineto_memset;
event_converter kineto_annotation, kineto_operator, kineto_operator_or_annotation;
event_converter kineto_python_call, kineto_overhead, kineto_mark;
event_converter kineto_memory, kineto_forward_flow, kineto_backward_flow;

/* A tool that merges ranks puts a label before each pid, as SGLang does in "[TP01] 500". It has
 * a number of its own. Returns its length, or 0. */
size_t kineto_label_length(const char *pid);

/* A `pid` or `tid` as a number: 7, "7" and "stream 7" are all 7, and other text is hashed. */
int64_t kineto_id(const struct kineto_record *record, enum kineto_field field);

int64_t kineto_amount(const struct kineto_record *record, enum kineto_field field);
string_id kineto_string(struct capture *capture, const struct kineto_record *record,
                        enum kineto_field field);

/* "[864,1,1]", whatever its first character, or NULL. A script may have quoted the numbers. */
void kineto_parse_extent(const char *text, int64_t extent[3]);

/* The last of `words` that follows `marker` in `text`, by its index, or 0. */
int64_t kineto_word_after(const char *text, const char *marker, const char *const *words);
