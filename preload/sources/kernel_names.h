/* The names of the kernels that binaries register with a shared libcudart, found by a kernel's host
 * function or by its handle. Lookups take no lock. */
#pragma once

#include "send.h"

struct runtime;

/* `name` must stay valid until its binary is unregistered. */
void kernel_names_add(const void *binary, struct runtime *runtime, const void *function,
                      const char *name);
void kernel_names_add_handle(const void *handle, const void *function);

/* Returns the runtime that it was registered with, if it has kernels. */
struct runtime *kernel_names_drop_binary(const void *binary);

/* `key` is a host function or a handle. NULL if it is not known. */
const struct text *kernel_name(const void *key);

/* With no driver the runtime gives no handles, and every <<<>>> would launch the same NULL. So the
 * program gets a stand-in for each kernel, which kernel_names_real_handle() turns back. */
void *kernel_names_stand_in(const void *function);
void *kernel_names_real_handle(void *handle);
