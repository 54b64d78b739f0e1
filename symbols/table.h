/* Names for ranges of addresses. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/buffer.h"

typedef struct {
    uint64_t start, end;
    uint32_t name; /* Its offset in `names`. */
    uint32_t rank; /* Of two that hold an address and start together, the higher is chosen. */
} Symbol;

/* All zero is empty. */
typedef struct {
    ARRAY(Symbol) symbols;
    Buffer names;
    bool sorted;
    bool by_rank; /* The rank alone decides between any two that hold an address. */
} SymbolTable;

void table_add(SymbolTable *table, uint64_t start, uint64_t end, const char *name, uint32_t rank);
/* NULL if there is none. The name is good until the next addition. */
const char *table_find(SymbolTable *table, uint64_t address);
void table_done(SymbolTable *table);

void table_read_kallsyms(SymbolTable *table, int fd);

/* How much of a file a table has. All zero is nothing. */
typedef struct {
    int64_t offset;
    uint64_t hash; /* Of the bytes just before the offset. */
} ReadPosition;

/* Adds the new lines of a file that has only grown, and reads any other afresh. */
void table_update_from_perf_map(SymbolTable *table, int fd, ReadPosition *position);
