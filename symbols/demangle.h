/* C++ and Rust names, as their authors wrote them. */
#pragma once

#include <stdbool.h>

bool is_mangled(const char *symbol);
/* A new string, or NULL if the name is not mangled in a way that it knows. */
char *demangle(const char *symbol);
