/* Finds what a loaded program or library exports, in the process's memory. That needs no file, so it works for stripped
 * and deleted binaries, and in any mount namespace. */
#pragma once

#include "client/pyreader/remote.h"

typedef struct {
    uint64_t bias; /* What the loader added to the file's addresses. */
    uint64_t symbols, names, gnu_hash, sysv_hash;
} ExportTable;

/* `start` is where the ELF header is mapped. False unless it is a 64-bit image with dynamic symbols. */
bool exports_open(RemoteMemory *memory, uint64_t start, ExportTable *ret);
/* 0 if the image does not define it. */
uint64_t exports_find(RemoteMemory *memory, const ExportTable *table, const char *name);
