/* Records as a table for people with a line for each value, which suits a summary or a lone record. */
#pragma once

#include "client/rows.h"

typedef struct Listing Listing;

/* Unless `named`, what is unsupported gets no line, but a mention at the end. */
Listing *listing_new(bool named);
void listing_free(Listing *listing);
DEFINE_SCOPED(Listing, listing_free)

void listing_add(Listing *listing, const RecordBatch *batch);
void listing_print(const Listing *listing);
