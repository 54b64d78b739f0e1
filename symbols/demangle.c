/* libiberty declares allocators under the same names as lib/memory.h, so this file uses neither's. */
#include "symbols/demangle.h"

#include <stdlib.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

bool is_mangled(const char *symbol)
{
    return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

char *demangle(const char *symbol)
{
    const char *suffix = strstr(symbol, ".llvm.");
    char *bare = is_mangled(symbol) ? strndup(symbol, suffix ? (size_t)(suffix - symbol) : strlen(symbol)) : NULL;
    if (!bare)
        return NULL;
    /* Rust comes first, since its older names are valid in C++ too. */
    char *name = rust_demangle(bare, DMGL_NO_OPTS);
    if (!name)
        name = cplus_demangle_v3(bare, DMGL_PARAMS | DMGL_ANSI);
    free(bare);
    return name;
}
