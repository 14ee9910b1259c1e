#include "calls.h"

#include "channel/records.h"

#define AS_RUNTIME_SPEC(name, version, suffix, role, ...) {#name, ROLE_##role, 0},
#define AS_DRIVER_SPEC(name, version, suffix, role, ...) {#name, ROLE_##role, 1},
#define AS_NAMED_SPEC(name, role) {#name, ROLE_##role, #name[2] != 'd'}, /* cu, not cuda */

const struct call_spec call_specs[CALLS] = {TRACED_CALLS(
    AS_RUNTIME_SPEC, AS_RUNTIME_SPEC, AS_RUNTIME_SPEC, AS_DRIVER_SPEC) NAMED_CALLS(AS_NAMED_SPEC)};

_Static_assert(CACHED_TEXT_SLOTS + CALLS <= TEXT_SLOTS, "every call's name has a slot");
