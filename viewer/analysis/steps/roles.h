/* What the code behind each site is doing, as far as PyTorch's own names tell. */
#pragma once

#include "run/run.h"

struct role {
    /* Each tells one calling place from another, and is 0 outside such a call. */
    int32_t update; /* an optimiser's step() */
    int32_t model;  /* the outermost module call, or a backward pass */
    int32_t line;   /* the Python frames alone: the first stack that ends with just these */

    bool in_backward;
    bool in_setup; /* initialising, loading, saving or autotuning */
    bool in_generation;
};

struct roles {
    struct role *by_stack, *by_site;
};

struct roles roles_find(const struct run *run);
void roles_clear(struct roles *roles);

/* The site on the program's own thread: for autograd's, where the program waits for it. */
static inline const struct site_row *calling_site(const struct run *run, site_id id)
{
    const struct site_row *site = catalog_site(run->catalog, id);

    return site->waiter ? catalog_site(run->catalog, site->waiter) : site;
}
