#include "watch/btf.h"

#include <linux/btf.h>

#include "lib/array.h"
#include "lib/text.h"

/* Newer than some systems' headers. */
enum {
    KIND_FLOAT = 16,
    KIND_DECL_TAG,
    KIND_TYPE_TAG,
    KIND_ENUM64,
    KIND_COUNT,
};

/* What follows a type's record: so many bytes, and so many more for each of its items. */
static const struct {
    uint8_t fixed, each;
} trailers[KIND_COUNT] = {
    [BTF_KIND_INT] = {4, 0},  [BTF_KIND_ARRAY] = {12, 0},     [BTF_KIND_STRUCT] = {0, 12}, [BTF_KIND_UNION] = {0, 12},
    [BTF_KIND_ENUM] = {0, 8}, [BTF_KIND_FUNC_PROTO] = {0, 8}, [BTF_KIND_VAR] = {4, 0},     [BTF_KIND_DATASEC] = {0, 12},
    [KIND_DECL_TAG] = {4, 0}, [KIND_ENUM64] = {0, 12},
};

/* A lookup's names as offsets into the string section, which holds each string once. */
typedef struct {
    uint32_t type, member;
    bool found;
} BtfNames;

typedef struct {
    FILE *file;
    struct btf_header header;
    const BtfLookup *lookups;
    BtfNames *wanted;
    size_t count, found;
} BtfSearch;

static bool find_names(BtfSearch *search)
{
    if (fseek(search->file, search->header.hdr_len + search->header.str_off, SEEK_SET) < 0)
        return false;
    SCOPED(free) char *name = NULL;
    size_t capacity = 0;
    for (uint32_t offset = 0; offset < search->header.str_len;) {
        ssize_t length = getdelim(&name, &capacity, '\0', search->file);
        if (length <= 0)
            return false;
        for (size_t i = 0; i < search->count; i++) {
            if (*name == *search->lookups[i].type && text_equal(name, search->lookups[i].type))
                search->wanted[i].type = offset;
            const char *member = search->lookups[i].member;
            if (member && *name == *member && text_equal(name, member))
                search->wanted[i].member = offset;
        }
        offset += length;
    }
    return true;
}

static void match_members(BtfSearch *search, const struct btf_type *type, const struct btf_member *members)
{
    for (size_t i = 0; i < search->count; i++) {
        BtfNames *wanted = &search->wanted[i];
        if (wanted->found || wanted->type != type->name_off || wanted->type == 0 || wanted->member == 0)
            continue;
        for (uint32_t j = 0; j < BTF_INFO_VLEN(type->info) && !wanted->found; j++) {
            if (members[j].name_off != wanted->member)
                continue;
            *search->lookups[i].result =
                BTF_MEMBER_BIT_OFFSET(members[j].offset) / (search->lookups[i].in_bits ? 1 : 8);
            wanted->found = true;
            search->found++;
        }
    }
}

static void match_typedef(BtfSearch *search, const struct btf_type *type, uint32_t id)
{
    for (size_t i = 0; i < search->count; i++) {
        BtfNames *wanted = &search->wanted[i];
        if (wanted->found || wanted->type != type->name_off || wanted->type == 0 || search->lookups[i].member)
            continue;
        *search->lookups[i].result = id;
        wanted->found = true;
        search->found++;
    }
}

static bool find_types(BtfSearch *search)
{
    if (fseek(search->file, search->header.hdr_len + search->header.type_off, SEEK_SET) < 0)
        return false;
    SCOPED(free) void *trailer = NULL;
    size_t capacity = 0;
    uint32_t id = 1;
    for (size_t offset = 0; offset < search->header.type_len && search->found < search->count; id++) {
        struct btf_type type;
        if (fread(&type, sizeof(type), 1, search->file) != 1 || BTF_INFO_KIND(type.info) >= KIND_COUNT)
            return false;
        uint32_t kind = BTF_INFO_KIND(type.info);
        size_t size = trailers[kind].fixed + trailers[kind].each * BTF_INFO_VLEN(type.info);
        if (size > capacity) {
            capacity = size;
            trailer = xreallocarray(trailer, capacity, 1);
        }
        if (size > 0 && fread(trailer, size, 1, search->file) != 1)
            return false;
        if (size > 0 && kind == BTF_KIND_STRUCT)
            match_members(search, &type, trailer);
        if (kind == BTF_KIND_TYPEDEF)
            match_typedef(search, &type, id);
        offset += sizeof(type) + size;
    }
    return true;
}

int btf_look_up(const char *path, const BtfLookup *lookups, size_t count, Error *error)
{
    SCOPED(fclose) FILE *file = fopen(path, "re");
    if (!file)
        return error_set(error, -errno, "cannot read %s: %m (the kernel needs CONFIG_DEBUG_INFO_BTF)", path);
    SCOPED(free) BtfNames *wanted = xcalloc(count, sizeof(*wanted));
    BtfSearch search = {.file = file, .lookups = lookups, .wanted = wanted, .count = count};
    if (fread(&search.header, sizeof(search.header), 1, file) != 1 || search.header.magic != BTF_MAGIC ||
        !find_names(&search) || !find_types(&search))
        return error_set(error, -EBADMSG, "%s is not in a form of BTF that pmud knows", path);
    for (size_t i = 0; i < count; i++)
        if (!wanted[i].found && !lookups[i].optional)
            return error_set(error, -ENOENT, "this kernel has no %s%s%s", lookups[i].type, lookups[i].member ? "." : "",
                             lookups[i].member ?: "");
    return 0;
}
