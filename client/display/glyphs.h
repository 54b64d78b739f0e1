/* Characters for drawing, which are ASCII unless the user's locale has UTF-8. */
#pragma once

const char *glyph(const char *unicode, const char *ascii);
/* One character of a sparkline, for a level from 0 to 1. */
const char *glyph_for_level(double level);
