#include "client/display/glyphs.h"

#include <math.h>

#include "lib/array.h"
#include "lib/environment.h"

const char *glyph(const char *unicode, const char *ascii)
{
    const char *locale = environment_get("LC_ALL") ?: environment_get("LC_CTYPE") ?: environment_get("LANG") ?: "C";
    return strcasestr(locale, "utf-8") || strcasestr(locale, "utf8") ? unicode : ascii;
}

const char *glyph_for_level(double level)
{
    /* A full block would run into the line above. */
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇"};
    static const char *const signs[] = {"_", ".", ",", "-", "=", "+", "#"};
    size_t highest = LENGTH_OF(blocks) - 1;
    long index = lround(fmax(fmin(level, 1), 0) * (double)highest);
    return glyph(blocks[index], signs[index]);
}
