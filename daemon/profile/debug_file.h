/* Opens a binary's separate debug information for pmud-symbols, which can reach neither a container's files nor a
 * user's private ones. */
#pragma once

#include "profile/binary.h"

/* The path is as the binary's process sees it. pmud-symbols chooses it and is not trusted, so it must lie in the
 * binary's folder or in DEBUG_FOLDER, and be one that the process's user may read. Returns a descriptor, or -1. */
int debug_file_open(const Binary *binary, const char *path);
