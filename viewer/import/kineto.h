/* The JSON that PyTorch's profiler (Kineto) writes, plain or gzipped. */
#pragma once

#include "capture.h"

bool kineto_read(const char *path, struct capture *capture, GError **error);
