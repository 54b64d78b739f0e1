/* Calls to pmud-symbols, which is started when it is first needed. A file that makes it crash or hang is not shown to
 * the next one. For one thread. */
#pragma once

#include "lib/json.h"
#include "profile/address_space.h"

typedef struct Symbols Symbols;

/* What goes wrong is added to `notes`. */
Symbols *symbols_new(Strings *notes);
void symbols_free(Symbols *symbols);

/* The answer to REQUEST_NAME, or NULL. */
json_t *symbols_name(Symbols *symbols, Binary *binary, uint64_t place);
/* Returns how many addresses it found, which is at least 1. */
size_t symbols_unwind(Symbols *symbols, const AddressSpace *address_space, const UserState *state,
                      uint64_t addresses[UNWIND_MAX_DEPTH]);
