/* The SQLite files that `nsys export` writes. */
#pragma once

#include "capture.h"

bool nsys_read(const char *path, struct capture *capture, GError **error);
