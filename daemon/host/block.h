/* Block devices, and how they are stacked. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/strings.h"

/* Stands for all the paths of native NVMe multipath, which have no numbers. */
#define BLOCK_HIDDEN_PATHS ((dev_t)0)

typedef enum {
    BLOCK_DISK,    /* Storage, here or over a network. */
    BLOCK_STACKED, /* It passes its I/O on to disks, as a partition, a logical volume or an array does. */
    BLOCK_VIRTUAL, /* It keeps its data in memory or in a file, as zram and loop do, or lies only on such devices. */
} BlockKind;

typedef struct {
    BlockKind kind;
    char name[32];       /* Such as vda. Empty if sysfs does not list it. */
    uint64_t instance;   /* Tells it from earlier devices of its number. 0 if sysfs does not list it. */
    ARRAY(dev_t) lowers; /* The whole devices right below it, without virtual ones. */
    bool mirrors;        /* It may pass a write on to each of those, not just to one. */
} BlockDevice;

/* A device of which nothing is known passes for a disk. */
BlockDevice block_device_read(dev_t number);
void block_device_done(BlockDevice *device);
DEFINE_SCOPED_VALUE(BlockDevice, block_device_done)

/* Adds the names of the disks that have a size, in order. */
void block_list_disks(Strings *names);

/* Reads MAJOR:MINOR at the start of the text. */
bool block_number_parse(const char *text, dev_t *ret);
