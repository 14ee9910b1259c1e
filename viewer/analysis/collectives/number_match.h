/* Brings together the ranks' kernels of one collective by communicator and number, with no regard
 * to clocks. A send and its receive are a collective of two. */
#pragma once

#include "analysis/collectives/communicators.h"

/* One rank's kernel. */
struct collective_part {
    size_t process;
    int64_t duration;
    collective_id collective;
};

typedef void collective_matched_fn(const struct collective_part *parts, size_t count, void *data);

struct number_matcher *number_matcher_new(const struct run *run,
                                          const struct communicators *communicators,
                                          collective_matched_fn *matched, void *data);
void number_matcher_free(struct number_matcher *matcher);
typedef struct number_matcher NumberMatcher;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NumberMatcher, number_matcher_free)

/* Takes kernels from a cursor. False if this one cannot be matched in this way. */
bool number_matcher_add(struct number_matcher *matcher, const struct item *item);

/* How many collectives it has been given any part of. */
int64_t number_matcher_offered(const struct number_matcher *matcher);
