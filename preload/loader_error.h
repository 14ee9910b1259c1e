/* Every dlopen() or dlsym() replaces what dlerror() will say, so ours go between these two. */
#pragma once

/* Call once, before the others. */
void loader_error_prepare(void);

/* Returns what to give loader_error_restore(), which also discards any error of our own. */
void *loader_error_save(void);
void loader_error_restore(void *saved);
