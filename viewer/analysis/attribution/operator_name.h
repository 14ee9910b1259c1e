/* PyTorch's operators and autograd nodes, known by the functions that run them. */
#pragma once

#include "analysis/attribution/attribution.h"

/* What PyTorch's profiler calls the work that a native function does, for g_free(): "aten::add_"
 * for "at::_ops::add__Tensor::call(...)", and "AddmmBackward0" for that node's apply(). NULL for
 * any other function. */
char *operator_of_function(const char *function);

/* The same for an autograd Function written in Python, where `frames[0]` is what may have entered
 * one, and the rest are called from it: "Scale" for Scale.forward, "ScaleBackward" for its
 * backward. NULL before Python 3.11, whose frames do not name their class. */
char *operator_of_python_function(const struct shown_frame *frames, size_t count);
