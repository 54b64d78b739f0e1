/* The names of C++ and Rust functions, which can be many lines long, made to fit a table. */
#pragma once

#include <stddef.h>

/* Leaves out what is in brackets, innermost first, and then the start of the name. */
char *function_abbreviate(const char *name, size_t room);
