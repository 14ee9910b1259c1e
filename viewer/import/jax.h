/* The trace.json.gz of JAX's profiler, which XLA writes. Its events have no categories: a GPU is a
 * process, and a stream is a thread, that the metadata names as one. */
#pragma once

#include "capture.h"
#include "kineto_record.h"

struct jax;

struct jax *jax_new(void);
void jax_free(struct jax *jax);
typedef struct jax Jax;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Jax, jax_free)

/* Takes every metadata event, before any other is converted. */
void jax_learn(struct jax *jax, const struct kineto_record *record);

/* Whether the metadata so far is XLA's. */
bool jax_is_recognised(const struct jax *jax);

/* Fills in an item, times aside, from a complete event. False if it is of no use. */
bool jax_convert(struct jax *jax, struct capture *capture, const struct kineto_record *record,
                 struct import_item *item);

/* Notes what the file lacks, once it is read. */
void jax_conclude(const struct jax *jax, struct capture *capture);
