/* Aligned text for people. Cells may hold anyone's text: control characters are escaped here. */
#pragma once

#include <stdio.h>

#include "lib/array.h"

typedef struct Table Table;

/* `alignments` has 'l' or 'r' for each column. The heading, if there is one, is a row like any other. */
Table *table_new(const char *alignments);
void table_free(Table *table);
DEFINE_SCOPED(Table, table_free)

/* Fills the rows from left to right. */
void table_add(Table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* A row of a table with two columns: a heading, and its value. */
#define table_add_field(table, heading, ...) (table_add(table, "%s", heading), table_add(table, __VA_ARGS__))
/* A cell for each of the strings. */
#define table_add_texts(table, ...) table_add_list(table, (const char *const[]){__VA_ARGS__, NULL})
void table_add_list(Table *table, const char *const *texts);

/* Returns a new string that is no wider than the room. */
typedef char *Abbreviator(const char *text, size_t room);
/* What to do with cells of the last column that do not fit a terminal. By default they are wrapped. */
void table_set_abbreviator(Table *table, Abbreviator *abbreviate);

void table_print(const Table *table, FILE *out);
