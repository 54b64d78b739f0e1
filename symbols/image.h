/* One ELF file, with its debug information wherever that is. Without libdw, none can be opened. */
#pragma once

#include "lib/json.h"
#include "symbols/protocol.h"

typedef struct Image Image;

typedef struct {
    uint64_t file;
    const char *path; /* It only helps to find separate debug information. */
    /* Opens a path as the file's process sees it, or returns -1. */
    int (*open_debug_file)(uint64_t file, const char *path);
} ImageOrigin;

/* Takes the descriptor over. */
int image_open(int fd, const ImageOrigin *origin, Image **ret, Error *error);
void image_free(Image *image);

/* The answer to REQUEST_NAME. */
json_t *image_name(Image *image, uint64_t offset);

/* Answers REQUEST_UNWIND. `find` gives a mapping's image, or NULL. */
void unwind(const SymbolsRequest *request, Image *(*find)(uint64_t file), UnwoundStack *ret);
/* Call before the file's image is freed. */
void unwind_forget(uint64_t file);
