#include "host/kept_file.h"

#include <fcntl.h>
#include <string.h>

#include "host/shortage.h"
#include "host/sysroot.h"

#define MIN_READ_BYTES 4096
#define MAX_FILE_BYTES (16 << 20)

static bool has_whole_line(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    return found && strchr(found + strlen(key), '\n');
}

/* Most files of /proc give at most a page at a time, so a short read is not the end. */
static bool read_text(KeptFile *file, const char *last_key)
{
    for (size_t length = 0; length < MAX_FILE_BYTES;) {
        if (file->capacity <= length + MIN_READ_BYTES) {
            file->capacity = 2 * (length + MIN_READ_BYTES);
            file->text = xreallocarray(file->text, file->capacity, 1);
        }
        ssize_t got = pread(file->fd, file->text + length, file->capacity - length - 1, (off_t)length);
        if (got < 0)
            return false;
        length += got;
        file->text[length] = '\0';
        if (got == 0 || (last_key && has_whole_line(file->text, last_key)))
            return true;
    }
    return false;
}

const char *kept_file_read(KeptFile *file, const char *path, const char *last_key)
{
    if (!file->is_open) {
        SCOPED(free) char *whole_path = sysroot_path("%s", path);
        file->fd = open(whole_path, O_RDONLY | O_CLOEXEC);
        if (file->fd < 0) {
            shortage_note(-errno);
            return NULL;
        }
        file->is_open = true;
    }
    if (read_text(file, last_key))
        return file->text;
    kept_file_done(file);
    return NULL;
}

void kept_file_done(KeptFile *file)
{
    if (file->is_open)
        close(file->fd);
    free(file->text);
    *file = (KeptFile){0};
}
