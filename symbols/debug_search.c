#include "symbols/debug_search.h"

#include <elfutils/libdwelf.h>
#include <zlib.h>

#include "lib/text.h"

#define MAX_BUILD_ID_BYTES 64

char *build_id_text(const void *bytes, ssize_t length)
{
    if (length <= 0)
        return NULL;
    size_t count = MIN(length, MAX_BUILD_ID_BYTES);
    char *text = xcalloc(2 * count + 1, 1);
    for (size_t i = 0; i < count; i++)
        snprintf(text + 2 * i, 3, "%02x", ((const unsigned char *)bytes)[i]);
    return text;
}

static bool has_build_id(int fd, const char *wanted)
{
    Elf *elf = dwelf_elf_begin(fd);
    const void *bytes = NULL;
    ssize_t length = elf ? dwelf_elf_gnu_build_id(elf, &bytes) : 0;
    SCOPED(free) char *found = build_id_text(bytes, length);
    elf_end(elf);
    return text_equal(found, wanted);
}

static bool has_crc(int fd, uint32_t wanted)
{
    static unsigned char bytes[1 << 16];
    uLong crc = 0;
    off_t offset = 0;
    for (ssize_t got; (got = pread(fd, bytes, sizeof(bytes), offset)) > 0; offset += got)
        crc = crc32(crc, bytes, got);
    return crc == wanted;
}

/* Once it has a module's debug information, libdw asks again for the part that dwz has moved to a shared file. */
static char *wanted_build_id(Dwfl_Module *module)
{
    Dwarf_Addr bias;
    dwfl_module_info(module, NULL, NULL, NULL, &bias, NULL, NULL, NULL);
    if (bias == (Dwarf_Addr)-1) {
        const unsigned char *own = NULL;
        int length = dwfl_module_build_id(module, &own, &(GElf_Addr){0});
        return build_id_text(own, length);
    }
    const void *shared = NULL;
    Dwarf *dwarf = dwfl_module_getdwarf(module, &bias);
    ssize_t length = dwarf ? dwelf_dwarf_gnu_debugaltlink(dwarf, &(const char *){NULL}, &shared) : 0;
    return build_id_text(shared, length);
}

static Strings list_places(const char *path, const char *build_id, const char *link)
{
    Strings places = {0};
    if (build_id)
        strings_add_unique(&places, DEBUG_FOLDER "/.build-id/%.2s/%s.debug", build_id, build_id + 2);
    const char *slash = strrchr(path, '/');
    if (link && *link == '/')
        strings_add(&places, link);
    if (!slash || (link && *link == '/'))
        return places;
    SCOPED(free) char *folder = xstrndup(path, slash - path);
    SCOPED(free) char *name = link ? xstrdup(link) : xasprintf("%s.debug", slash + 1);
    if (!text_equal(name, slash + 1))
        strings_add_unique(&places, "%s/%s", folder, name);
    strings_add_unique(&places, "%s/.debug/%s", folder, name);
    strings_add_unique(&places, DEBUG_FOLDER "%s/%s", folder, name);
    return places;
}

int debug_search(Dwfl_Module *module, const ImageOrigin *origin, const char *link, uint32_t crc)
{
    SCOPED(free) char *build_id = wanted_build_id(module);
    SCOPED(strings_done) Strings places = list_places(origin->path, build_id, link);
    ARRAY_FOREACH (place, places) {
        SCOPED(close) int fd = origin->open_debug_file(origin->file, *place);
        if (fd >= 0 && (build_id ? has_build_id(fd, build_id) : has_crc(fd, crc)))
            return STEAL_FD(fd);
    }
    return -1;
}
