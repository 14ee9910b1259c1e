#include "commands/advise/rules/rule.h"

/* In the order in which they may claim time: the more particular a cause, the earlier. */
#define RULES(X)             \
    X(layout_conversion)     \
    X(fp32_matmul)           \
    X(unaligned_matmul)      \
    X(small_grid)            \
    X(small_collectives)     \
    X(exposed_communication) \
    X(data_loading)          \
    X(gc_pause)              \
    X(gil_contention)        \
    X(compilation)           \
    X(blocking_io)           \
    X(cpu_starved)           \
    X(allocation_loop)       \
    X(page_migration)        \
    X(pageable_copy)         \
    X(tiny_copies)           \
    X(exposed_copies)        \
    X(slow_calls)            \
    X(blocking_copy)         \
    X(sync_loop)             \
    X(launch_bound)          \
    X(starvation)            \
    X(memory_leak)           \
    X(failed_calls)

#define AS_DECLARATION(name) extern const struct rule rule_##name;
RULES(AS_DECLARATION) /* NOLINT(readability-redundant-declaration): rule.h names the fallbacks */

#define AS_ADDRESS(name) &rule_##name,
const struct rule *const advice_rules[] = {RULES(AS_ADDRESS) NULL};
G_STATIC_ASSERT(G_N_ELEMENTS(advice_rules) <= MAX_RULES);
