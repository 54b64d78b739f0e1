/* A file of /proc that is read at each tick, and so is kept open. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* All zero is one that has yet to be read. */
typedef struct {
    bool is_open;
    int fd;
    char *text;
    size_t capacity;
} KeptFile;

/* The file's present text, valid until the next call, or NULL. After a failure, the next call opens it again. `path` is
 * under the sysroot, and the same in every call. Unless `last_key` is NULL, the text may end after the line that has
 * it, which saves the kernel formatting the rest. */
const char *kept_file_read(KeptFile *file, const char *path, const char *last_key);
void kept_file_done(KeptFile *file);
