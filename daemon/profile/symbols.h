/* Calls to pmud-symbols, which is started when it is first needed. A file that makes it crash or hang is not shown to
 * the next one. For one thread. */
#pragma once

#include "lib/json.h"
#include "profile/raw_sample.h"

typedef struct Symbols Symbols;

/* What goes wrong is added to `notes`. */
Symbols *symbols_new(Strings *notes);
void symbols_free(Symbols *symbols);

/* False once pmud-symbols has failed to start. */
bool symbols_is_available(const Symbols *symbols);
Binary *symbols_kernel(const Symbols *symbols);

/* The answer to REQUEST_NAME, or NULL. */
json_t *symbols_name(Symbols *symbols, Binary *binary, uint64_t place);
/* What this version of a perf map calls the address, or NULL. The caller frees it. */
char *symbols_name_generated(Symbols *symbols, Binary *binary, uint64_t version, uint64_t address);

/* What the kernel found by frame pointer. Innermost first. */
typedef struct {
    const uint64_t *addresses;
    size_t length;
    bool cut;
} CallChain;

/* The result is empty if pmud-symbols cannot unwind. */
void symbols_unwind(Symbols *symbols, const AddressSpace *address_space, const UserState *state, CallChain chain,
                    UnwoundStack *ret);
