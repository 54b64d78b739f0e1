/* The names of C++ and Rust functions, which can be many lines long, made to fit a table. */
#pragma once

#include <stddef.h>

/* What is in brackets gives way, from the innermost on, and then the start of the name. */
char *function_abbreviate(const char *name, size_t room);
