/* PyTorch writes its JSON by hand, and many versions get it wrong. Repairing keeps every
 * byte in its place, so offsets in messages hold, and never changes valid JSON. */
#pragma once

/* `text` is a NUL-terminated stretch of the file. */
void kineto_repair(char *text);
