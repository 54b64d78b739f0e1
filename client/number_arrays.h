/* Takes the arrays of numbers out of a JSON text. A tree node for each number would be most of an export's cost. */
#pragma once

#include "lib/buffer.h"
#include "lib/json.h"

typedef enum {
    NUMBER_NULL,
    NUMBER_INTEGER,
    NUMBER_REAL,
} NumberKind;

typedef struct {
    NumberKind kind;
    int64_t integer; /* 0 unless it is one. */
    double real;
} Number;

/* All zero is empty. */
typedef struct {
    ARRAY(Number) numbers;
    ARRAY(size_t) ends; /* Of each array, in `numbers`. */
} NumberArrays;

typedef struct {
    const Number *items;
    size_t count;
} Numbers;

/* Sets `rest` to the text in which each array of numbers and nulls holds only its index into `arrays`. */
void number_arrays_extract(NumberArrays *arrays, const char *text, Buffer *rest);
/* The array that a value of the parsed rest stands for. Anything else gives an empty one. */
Numbers number_arrays_get(const NumberArrays *arrays, const json_t *value);
void number_arrays_done(NumberArrays *arrays);
