/* The share of pmud's file descriptors that sessions may take. */
#pragma once

#include "collect/spec.h"
#include "lib/error.h"

/* Refuses, with ERROR_LIMIT and the number needed, if this session may not open so many more. */
int descriptors_require(const CollectSpec *spec, size_t count, Error *error);

/* The highest descriptor that a source may keep open merely to save reopening it. A new descriptor gets the lowest free
 * number, so this leaves half of them to counters and clients. */
int descriptors_max_kept(void);
