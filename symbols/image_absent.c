#include "symbols/image.h"

int image_open(int fd, const ImageOrigin *origin, Image **ret, Error *error)
{
    (void)origin;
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

void unwind(const SymbolsRequest *request, Image *(*find)(uint64_t file), UnwoundStack *ret)
{
    (void)request;
    (void)find;
    ret->depth = ret->whole = 0;
}

void unwind_forget(uint64_t file)
{
    (void)file;
}
