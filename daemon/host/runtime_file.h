/* A file in which a runtime keeps names. Whoever may make containers decides what is in it, and a user with rootless
 * containers also what kind of file it is, and how slow. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/scoped.h"

typedef struct {
    uid_t user; /* Unless 0, the files must be this user's, */
    char *home; /* and below this folder with no link on the way. It starts with the sysroot. */
} FileOwner;

typedef struct {
    FileOwner owner;
    char *path; /* It starts with the sysroot. */
    /* Of the version that was opened or checked last. */
    ino_t inode;
    int64_t changed_ns, size;
} RuntimeFile;

/* It takes the path over. */
RuntimeFile runtime_file_at(const FileOwner *owner, char *path);
void runtime_file_done(RuntimeFile *file);
DEFINE_SCOPED_VALUE(RuntimeFile, runtime_file_done)

/* -1 unless it is a regular file of its owner's. */
int runtime_file_open(RuntimeFile *file);
/* NULL too if it is empty, or larger than 4 MiB. */
char *runtime_file_read(RuntimeFile *file);
/* Whether it has changed or gone since it was last opened or checked. */
bool runtime_file_check(RuntimeFile *file);
/* An O_PATH descriptor of the folder that holds it, or -1. */
int runtime_file_find_folder(const RuntimeFile *file);

/* Fills in the user's home. False if there is none, or if reading this user's files has taken too long of late. */
bool file_owner_find(uid_t user, FileOwner *ret);
void file_owner_done(FileOwner *owner);
DEFINE_SCOPED_VALUE(FileOwner, file_owner_done)
/* Books the time since this monotonic one as spent on the user's files. Returns whether the user has any left. */
bool file_owner_charge(uid_t user, int64_t began_ns);
