/* What the unwinder needs of an image. */
#pragma once

#include <elfutils/libdw.h>

#include "symbols/image.h"

/* How to find the caller of the code at this offset, or NULL. The caller frees it. `is_call` is false for the
 * code that was running. */
Dwarf_Frame *image_frame_rules(Image *image, uint64_t offset, bool is_call);
