#include "lib/file.h"

#include <ctype.h>
#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_FILE_BYTES (16 << 20)

int file_read(int directory, const char *path, char **ret)
{
    SCOPED(close) int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return -errno;
    size_t length = 0, capacity = 4096;
    SCOPED(free) char *text = xreallocarray(NULL, capacity, 1);
    for (;;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, text + length, capacity - length - 1));
        if (got == 0)
            break;
        if (got < 0)
            return -errno;
        length += got;
        if (length > MAX_FILE_BYTES) {
            errno = EFBIG;
            return -EFBIG;
        }
        if (length == capacity - 1) {
            capacity *= 2;
            text = xreallocarray(text, capacity, 1);
        }
    }
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    *ret = xstrndup(text, length);
    return 0;
}

static int write_with_flags(const char *path, int flags, const char *text)
{
    SCOPED(close) int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC | flags, 0600);
    if (fd < 0)
        return -errno;
    ssize_t written = write(fd, text, strlen(text));
    if (written < 0)
        return -errno;
    if ((size_t)written == strlen(text))
        return 0;
    errno = ENOSPC;
    return -ENOSPC;
}

int file_write(const char *path, const char *text)
{
    return write_with_flags(path, 0, text);
}

int file_replace(const char *path, const char *text)
{
    SCOPED(free) char *temporary = xasprintf("%s.new", path);
    int r = write_with_flags(temporary, O_CREAT | O_NOFOLLOW, text);
    if (r < 0)
        return r;
    return rename(temporary, path) < 0 ? -errno : 0;
}

int directory_list(const char *path, Strings *names)
{
    SCOPED(free) struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, versionsort);
    if (count < 0)
        return -errno;
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            strings_add(names, entries[i]->d_name);
        free(entries[i]);
    }
    return 0;
}

int directory_create(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    if (errno != ENOENT || !*path)
        return -errno;
    int r = directory_create_for(path, mode);
    if (r < 0)
        return r;
    return mkdir(path, mode) == 0 || errno == EEXIST ? 0 : -errno;
}

int directory_create_for(const char *file, mode_t mode)
{
    SCOPED(free) char *copy = xstrdup(file);
    return directory_create(dirname(copy), mode);
}
