/* Which loaded object an address lies in, and whether any has been unloaded. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "channel/records.h"

struct loaded_module {
    uintptr_t bias, start, end;
    const void *frame_index; /* its .eh_frame_hdr, or NULL */
    uint8_t build_id_size;
    uint8_t build_id[sizeof((struct native_frame_record *)0)->build_id];
    char path[1024];
};

/* These two take the loader's lock: call them inside the fork gate. */
bool module_containing(uintptr_t address, struct loaded_module *module);
uint64_t modules_unloaded(void);

/* Changes at the beginning and the end of every dlclose(). Its low half counts those in progress.
 */
extern _Atomic uint64_t dlclose_activity;

static inline bool dlclose_is_in_progress(uint64_t activity)
{
    return (uint32_t)activity != 0;
}
