/* One ELF file, with its debug information wherever that is. Without libdw, none can be opened. */
#pragma once

#include "lib/json.h"
#include "symbols/protocol.h"

typedef struct Image Image;

/* Takes the descriptor over. The path only helps to find separate debug information. */
int image_open(int fd, const char *path, Image **ret, Error *error);
void image_free(Image *image);

/* The answer to REQUEST_NAME. */
json_t *image_name(Image *image, uint64_t offset);

/* Returns how many addresses it found. `find` gives a mapping's image, or NULL. */
size_t unwind(const SymbolsRequest *request, Image *(*find)(uint64_t file), uint64_t addresses[UNWIND_MAX_DEPTH]);
