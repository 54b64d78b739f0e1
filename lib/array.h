/* Growing arrays of any type. All zero is empty; free(array.items) releases one. */
#pragma once

#include <string.h>
#include <sys/param.h>

#include "lib/memory.h"

#define LENGTH_OF(fixed) (sizeof(fixed) / sizeof((fixed)[0]))

/* For a comparison function: -1, 0 or 1. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

#define ARRAY(Type)                                                                                                    \
    struct {                                                                                                           \
        Type *items;                                                                                                   \
        size_t count, capacity;                                                                                        \
    }

#define ARRAY_RESERVE(array, wanted)                                                                                   \
    do {                                                                                                               \
        size_t wanted_ = (wanted);                                                                                     \
        if (wanted_ > (array).capacity) {                                                                              \
            (array).capacity = MAX(wanted_, 2 * (array).capacity);                                                     \
            (array).items = xreallocarray((array).items, (array).capacity, sizeof(*(array).items));                    \
        }                                                                                                              \
    } while (0)

/* Appends a value and yields its address, which holds until the next push. */
#define ARRAY_PUSH(array, ...)                                                                                         \
    ({                                                                                                                 \
        __typeof__(*(array).items) pushed_ = (__VA_ARGS__);                                                            \
        ARRAY_RESERVE(array, (array).count + 1);                                                                       \
        (array).items[(array).count] = pushed_;                                                                        \
        &(array).items[(array).count++];                                                                               \
    })

/* Opens a gap before the element at `index`, and yields its address. */
#define ARRAY_OPEN_GAP(array, index)                                                                                   \
    ({                                                                                                                 \
        ARRAY_RESERVE(array, (array).count + 1);                                                                       \
        memmove((array).items + (index) + 1, (array).items + (index),                                                  \
                ((array).count++ - (index)) * sizeof(*(array).items));                                                 \
        (array).items + (index);                                                                                       \
    })

/* Removes the element at this address. The others keep their order. */
#define ARRAY_REMOVE_AT(array, address)                                                                                \
    memmove(address, (address) + 1, ((array).items + --(array).count - (address)) * sizeof(*(array).items))

/* Removes the elements that equal a value. The others keep their order. */
#define ARRAY_REMOVE(array, value)                                                                                     \
    do {                                                                                                               \
        size_t kept_ = 0;                                                                                              \
        for (size_t i_ = 0; i_ < (array).count; i_++)                                                                  \
            if ((array).items[i_] != (value))                                                                          \
                (array).items[kept_++] = (array).items[i_];                                                            \
        (array).count = kept_;                                                                                         \
    } while (0)

/* Declares `item` as a pointer to each element in turn. */
#define ARRAY_FOREACH(item, array)                                                                                     \
    for (__typeof__(&*(array).items) item = (array).items; item && item < (array).items + (array).count; item++)
