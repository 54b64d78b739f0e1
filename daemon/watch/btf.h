/* Looks up types and fields in the kernel's BTF. It streams the file, which is larger than the rest of the daemon. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/error.h"

/* With a member, the result is its offset in the struct `type`. Without, it is the id of the typedef `type`. */
typedef struct {
    const char *type, *member;
    uint32_t *result;
    bool in_bits;  /* For a bit field. Other offsets are in bytes. */
    bool optional; /* If the kernel lacks it, the result is left as it is. */
} BtfLookup;

/* Fills in every result, or fails. */
int btf_look_up(const char *path, const BtfLookup *lookups, size_t count, Error *error);
