/* The content coding gzip, of RFC 9110. */
#pragma once

#include <stdbool.h>

#include "lib/buffer.h"

/* Whether a client that sends this Accept-Encoding takes gzip, and likes plain text no better. */
bool gzip_is_wanted(const char *accept_encoding);

/* Replaces the text with its compressed form. Returns false, and leaves the text, if zlib has no memory. */
bool gzip_compress(Buffer *text);
