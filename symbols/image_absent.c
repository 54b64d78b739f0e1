#include "symbols/image.h"

int image_open(int fd, const char *path, Image **ret, Error *error)
{
    (void)path;
    (void)ret;
    close(fd);
    return error_set(error, -ENOTSUP, "pmud was built without libdw");
}

void image_free(Image *image)
{
    (void)image;
}

json_t *image_name(Image *image, uint64_t offset)
{
    (void)image;
    (void)offset;
    return json_object();
}

size_t unwind(const SymbolsRequest *request, Image *(*find)(uint64_t file), uint64_t addresses[UNWIND_MAX_DEPTH])
{
    (void)find;
    addresses[0] = request->state.registers[UNWIND_PC];
    return 1;
}
