/* Opening files in places that a user controls, who may have put a link, a pipe or a device there. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* Returns an O_PATH descriptor, or -1. It follows neither `..` nor a symbolic link. */
int untrusted_find(int folder, const char *path);
/* False unless the handle is that of a regular file. */
bool untrusted_is_file(int handle, struct stat *ret);
/* Reopens the handle for reading, or returns -1. It does not block on a file lease. */
int untrusted_open(int handle);
