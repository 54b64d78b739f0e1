/* Finds a binary's separate debug information in the places that gdb tries, as the binary's process sees them. */
#pragma once

#include <elfutils/libdwfl.h>

#include "symbols/image.h"

/* The bytes as hexadecimal digits, or NULL if there are none. */
char *build_id_text(const void *bytes, ssize_t length);

/* `link` and `crc` are as libdw gives them to its find_debuginfo callback. Returns a descriptor, or -1. */
int debug_search(Dwfl_Module *module, const ImageOrigin *origin, const char *link, uint32_t crc);
