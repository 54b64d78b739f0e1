#include "api/prometheus/gzip.h"

#include <strings.h>
#include <zlib.h>

#include "lib/number.h"
#include "lib/strings.h"

/* Pages repeat themselves so much that higher levels take far longer and gain little. */
#define LEVEL 1
#define WINDOW_BITS_FOR_GZIP (MAX_WBITS + 16)
#define DEFAULT_MEMORY_LEVEL 8
#define STEP_BYTES (64 << 10)
#define NOT_LISTED (-1)

/* The weight in the parameters that follow a coding. A malformed one refuses the coding. */
static long double weight_in(const Strings *parts)
{
    for (size_t i = 1; i < parts->count; i++) {
        if (strncasecmp(parts->items[i], "q=", 2) != 0)
            continue;
        const char *cursor = parts->items[i] + 2;
        long double weight;
        bool is_number = decimal_read(&cursor, &weight);
        cursor += *cursor == '.'; /* The grammar allows "1." too. */
        return is_number && !*cursor && weight <= 1 ? weight : 0;
    }
    return 1;
}

bool gzip_is_wanted(const char *accept_encoding)
{
    long double gzip = NOT_LISTED, identity = NOT_LISTED, others = 0;
    SCOPED(strings_done) Strings entries = {0};
    strings_split(&entries, accept_encoding, ",");
    ARRAY_FOREACH (entry, entries) {
        SCOPED(strings_done) Strings parts = {0};
        strings_split(&parts, *entry, "; \t");
        const char *coding = parts.count > 0 ? parts.items[0] : "";
        if (strcasecmp(coding, "gzip") == 0 || strcasecmp(coding, "x-gzip") == 0)
            gzip = weight_in(&parts);
        else if (strcasecmp(coding, "identity") == 0)
            identity = weight_in(&parts);
        else if (strcmp(coding, "*") == 0)
            others = weight_in(&parts);
    }
    gzip = gzip < 0 ? others : gzip;
    identity = identity < 0 ? others : identity;
    return gzip > 0 && gzip >= identity;
}

bool gzip_compress(Buffer *text)
{
    z_stream stream = {0};
    int r = deflateInit2(&stream, LEVEL, Z_DEFLATED, WINDOW_BITS_FOR_GZIP, DEFAULT_MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    if (r != Z_OK)
        return false;
    Buffer packed = {0};
    while (r == Z_OK) {
        size_t left = text->count - stream.total_in;
        ARRAY_RESERVE(packed, packed.count + STEP_BYTES);
        stream.next_in = (Bytef *)text->items + stream.total_in;
        stream.avail_in = MIN(left, UINT_MAX);
        stream.next_out = (Bytef *)packed.items + packed.count;
        stream.avail_out = STEP_BYTES;
        r = deflate(&stream, left == stream.avail_in ? Z_FINISH : Z_NO_FLUSH);
        packed.count = stream.total_out;
    }
    assert(r == Z_STREAM_END);
    deflateEnd(&stream);
    buffer_done(text);
    *text = packed;
    return true;
}
