/* What --json prints. */
#pragma once

#include "lib/json.h"

/* It writes ASCII, so that no control character in a name reaches the terminal. */
static inline void write_json(const json_t *value, FILE *out)
{
    json_dumpf(value, out, JSON_INDENT(2) | JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    fputc('\n', out);
}

static inline void print_json(const json_t *value)
{
    write_json(value, stdout);
}
