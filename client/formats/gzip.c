#include "client/formats/gzip.h"

#include <zlib.h>

#define WITH_GZIP_HEADER 16
#define MEMORY_LEVEL 8
#define PIECE_BYTES (1 << 20)

Buffer gzip_compress(const Buffer *plain)
{
    z_stream stream = {.next_in = (Bytef *)plain->items};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + WITH_GZIP_HEADER, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        abort(); /* Only memory can run out. */
    Buffer packed = {0};
    for (int r = Z_OK; r != Z_STREAM_END; packed.count = stream.total_out) {
        size_t left = plain->count - stream.total_in;
        ARRAY_RESERVE(packed, packed.count + PIECE_BYTES);
        stream.avail_in = MIN(left, PIECE_BYTES);
        stream.next_out = (Bytef *)packed.items + packed.count;
        stream.avail_out = PIECE_BYTES;
        r = deflate(&stream, left <= PIECE_BYTES ? Z_FINISH : Z_NO_FLUSH);
    }
    deflateEnd(&stream);
    return packed;
}
