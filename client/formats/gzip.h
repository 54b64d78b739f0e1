/* Compression for formats that ask for it. */
#pragma once

#include "lib/buffer.h"

/* The same bytes always give the same result. */
Buffer gzip_compress(const Buffer *plain);
