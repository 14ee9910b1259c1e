#include "analysis/sweep/breakdown.h"

#include "analysis/sweep/sweep.h"

struct breakdown *break_down(struct run *run)
{
    return sweep_run(run, &(struct sweep_observer){0});
}

const char *breakdown_why_empty(const struct run *run, const struct breakdown *breakdown)
{
    if (run->has_gpu_rows && run->filtered && !breakdown->total.untimed_count)
        return "the filters select no GPU work";
    return "the trace has no GPU times";
}
