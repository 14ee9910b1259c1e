/* A frame's function, file and line. See memory.h for `carefully`. */
#pragma once

#include "frames.h"

enum {
    PYTHON_TEXT_SIZE = 4096 /* a longer name ends in "..." */
};

/* Both write UTF-8, and return its length, or -1. The name is qualified from 3.11 on. */
int code_name(const struct python_frame *frame, bool carefully, char name[PYTHON_TEXT_SIZE]);
int code_file(const struct python_frame *frame, bool carefully, char file[PYTHON_TEXT_SIZE]);

/* 0 for an instruction that belongs to no line, and -1 if the code has gone. */
int code_line(const struct python_frame *frame, bool carefully);

/* Whether a trigger's pattern matches a qualified name, or what follows any of its dots. */
bool code_name_matches(const char *pattern, const char *name);
