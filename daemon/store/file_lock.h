/* The store as a file: who may write it, and what happens to it when it is corrupt. */
#pragma once

#include "store/db.h"

/* Closing any descriptor of a file drops the locks that SQLite holds on it for the whole process, so keep each of
 * these open until the connections are closed. */

/* Creates the file if need be, and returns a descriptor that keeps other writers away. It changes nothing in a file
 * that exists, and refuses one whose header shows that it is not ours or too new. */
int file_lock(const char *path, Error *error);
/* The same for a reader: it creates nothing and keeps nobody away. */
int file_watch(const char *path, Error *error);
/* Whether some other descriptor holds the lock. */
bool file_is_locked(int fd);
/* Whether the path has stopped leading to this descriptor's file. */
bool file_has_moved(const char *path, int fd);

/* Leaves the store and the files beside it to their owner alone, as a copy that was put back may not be. */
void file_make_private(const char *path);
/* The store and its WAL together. */
int64_t file_bytes(const char *path);
/* The disk space that both take, with what they have reserved. */
int64_t file_disk_bytes(const char *path);

/* Renames the store and its WAL to a name that is not in use, and gives that name, or NULL if the store is gone. */
int file_set_aside(const char *path, char **ret, Error *error);
/* The file that was set aside last, also before a crash, unless file_forget_unsalvaged() has been called since. */
char *file_find_unsalvaged(const char *path);
void file_forget_unsalvaged(const char *path);
