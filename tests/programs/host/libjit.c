/* What a JIT compiler makes: server.c loads copies of it. */
#include "scenario.h"

void run_compiled(void);

void run_compiled(void)
{
    launch(1);
    KEEP_FRAME();
}
