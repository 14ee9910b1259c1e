#include "analysis/breakdown.h"

#include "analysis/sweep.h"

struct breakdown *break_down(struct run *run)
{
    return sweep_run(run, &(struct sweep_observer){0});
}
