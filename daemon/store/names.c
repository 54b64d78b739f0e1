#include "store/names.h"

#include "lib/text.h"

enum {
    FLAG_INTERMITTENT = 1,
    FLAG_LABEL = 2,
    FLAG_PLACE = 4,
    FLAG_DETAILS = 8,
};

void names_done(NameTable *table)
{
    free(table->entries.items);
    bytes_done(&table->bytes);
    *table = (NameTable){0};
}

void names_clear(NameTable *table)
{
    table->entries.count = table->bytes.count = 0;
}

size_t names_bytes(const NameTable *table)
{
    return table->bytes.capacity + table->entries.capacity * sizeof(NameEntry);
}

/* Whole bytes, unlike the codes of blocks, since zstd finds repeated text only between bytes. */
static void put_varint(Bytes *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        ARRAY_PUSH(*out, (uint8_t)(value | 0x80));
    ARRAY_PUSH(*out, (uint8_t)value);
}

static void put_string(Bytes *out, const char *text)
{
    bytes_append(out, text, strlen(text) + 1);
}

typedef struct {
    const uint8_t *next, *end;
    bool overrun;
} ByteReader;

HOT_INLINE uint64_t get_varint(ByteReader *reader)
{
    if (reader->next < reader->end && *reader->next < 0x80)
        return *reader->next++;
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && reader->next < reader->end; shift += 7) {
        uint8_t byte = *reader->next++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    reader->overrun = true;
    return 0;
}

static const char *get_string(ByteReader *reader)
{
    const uint8_t *start = reader->next, *end = memchr(start, '\0', reader->end - start);
    if (!end) {
        reader->overrun = true;
        return "";
    }
    reader->next = end + 1;
    return (const char *)start;
}

void names_add_target(NameTable *table, const Target *target)
{
    Bytes *out = &table->bytes;
    size_t offset = out->count;
    bool placed = kind_is_known(target->kind) && kind_infos[target->kind].has_place;
    put_string(out, target->name);
    put_varint(out, (target->intermittent ? FLAG_INTERMITTENT : 0) | (target->label ? FLAG_LABEL : 0) |
                        (placed ? FLAG_PLACE : 0) | (target->details ? FLAG_DETAILS : 0));
    size_t words = LENGTH_OF(target->columns.words);
    while (words > 0 && target->columns.words[words - 1] == 0)
        words--;
    put_varint(out, words);
    for (size_t i = 0; i < words; i++)
        put_varint(out, target->columns.words[i]);
    put_varint(out, target->aliases.count);
    ARRAY_FOREACH (alias, target->aliases)
        put_string(out, *alias);
    if (target->label)
        put_string(out, target->label);
    put_varint(out, target->parent);
    put_varint(out, target->key);
    const CpuPlace *at = &target->place;
    const int64_t place[] = {at->cpu, at->core, at->die, at->socket, at->node};
    for (size_t i = 0; placed && i < LENGTH_OF(place); i++)
        put_varint(out, zigzag(place[i]));
    if (target->details)
        put_string(out, target->details);
    ARRAY_PUSH(table->entries, (NameEntry){target->id, target->kind, offset, out->count - offset});
}

Target *names_target(const NameTable *table, const NameEntry *entry)
{
    assert(kind_is_known(entry->kind));
    const uint8_t *body = table->bytes.items + entry->offset;
    ByteReader reader = {body, body + entry->size, false};
    SCOPED(target_unref) Target *target = target_new(entry->kind, get_string(&reader));
    target->id = entry->id;
    uint64_t flags = get_varint(&reader), words = get_varint(&reader);
    target->intermittent = flags & FLAG_INTERMITTENT;
    if (words > LENGTH_OF(target->columns.words))
        return NULL;
    for (size_t i = 0; i < words; i++)
        target->columns.words[i] = get_varint(&reader);
    for (uint64_t aliases = get_varint(&reader); aliases > 0 && !reader.overrun; aliases--)
        ARRAY_PUSH(target->aliases, text_utf8(get_string(&reader)));
    if (flags & FLAG_LABEL)
        target->label = text_utf8(get_string(&reader));
    target->parent = get_varint(&reader);
    target->key = get_varint(&reader);
    CpuPlace *at = &target->place;
    int *const place[] = {&at->cpu, &at->core, &at->die, &at->socket, &at->node};
    for (size_t i = 0; flags & FLAG_PLACE && i < LENGTH_OF(place); i++)
        *place[i] = (int)unzigzag(get_varint(&reader));
    if (flags & FLAG_DETAILS)
        target->details = text_utf8(get_string(&reader));
    if (reader.overrun)
        return NULL;
    return STEAL(target);
}

const char *names_name(const NameTable *table, const NameEntry *entry)
{
    const uint8_t *body = table->bytes.items + entry->offset;
    return get_string(&(ByteReader){body, body + entry->size, false});
}

void names_add(NameTable *table, const NameTable *from, const NameEntry *entry)
{
    assert(table != from);
    ARRAY_PUSH(table->entries, (NameEntry){entry->id, entry->kind, table->bytes.count, entry->size});
    bytes_append(&table->bytes, from->bytes.items + entry->offset, entry->size);
}

Bytes names_encode(const NameTable *table, ZSTD_CCtx *compressor)
{
    SCOPED(bytes_done) Bytes payload = {0};
    uint64_t next = 0;
    ARRAY_FOREACH (entry, table->entries) {
        assert(entry->id >= next);
        put_varint(&payload, entry->id - next);
        put_varint(&payload, entry->kind);
        put_varint(&payload, entry->size);
        if (entry->size > 0)
            bytes_append(&payload, table->bytes.items + entry->offset, entry->size);
        next = entry->id + UINT64_C(1);
    }
    return block_compress(compressor, &payload);
}

bool names_decode(NameTable *table, ZSTD_DCtx *decompressor, const void *block, size_t size)
{
    size_t start = table->bytes.count, entries = table->entries.count;
    if (!block_decompress(decompressor, block, size, &table->bytes))
        return false;
    const uint8_t *bytes = table->bytes.items;
    ByteReader reader = {bytes + start, bytes + table->bytes.count, false};
    for (uint64_t next = 0; reader.next < reader.end;) {
        uint64_t skipped = get_varint(&reader), kind = get_varint(&reader), body = get_varint(&reader);
        if (reader.overrun || skipped > UINT32_MAX || next + skipped > UINT32_MAX || kind > UINT32_MAX ||
            body > (size_t)(reader.end - reader.next) || table->entries.count - entries >= BLOCK_MAX_TARGETS) {
            table->entries.count = entries;
            return false;
        }
        ARRAY_PUSH(table->entries, (NameEntry){next + skipped, kind, reader.next - bytes, body});
        reader.next += body;
        next += skipped + 1;
    }
    return true;
}

static int compare_entries(const void *left, const void *right)
{
    const NameEntry *a = left, *b = right;
    return compare_ids(a, b) ?: (a->offset > b->offset) - (a->offset < b->offset);
}

void names_sort(NameTable *table)
{
    NameEntry *entries = table->entries.items;
    size_t count = table->entries.count, sorted = 1, kept = 0;
    while (sorted < count && entries[sorted - 1].id < entries[sorted].id)
        sorted++;
    if (sorted >= count)
        return;
    qsort(entries, count, sizeof(*entries), compare_entries);
    for (size_t i = 0; i < count; i++)
        if (i + 1 == count || entries[i].id != entries[i + 1].id)
            entries[kept++] = entries[i];
    table->entries.count = kept;
}

const NameEntry *names_find(const NameTable *table, uint32_t id)
{
    size_t count = table->entries.count;
    /* The oldest targets' ids seldom have gaps. */
    if (id < count && table->entries.items[id].id == id)
        return &table->entries.items[id];
    return count > 0 ? bsearch(&id, table->entries.items, count, sizeof(NameEntry), compare_ids) : NULL;
}

bool names_resolve(NameTable *table, const NameTable *base)
{
    size_t start = table->bytes.count, cursor = 0;
    bytes_append(&table->bytes, base->bytes.items, base->bytes.count);
    ARRAY_FOREACH (entry, table->entries) {
        if (entry->size > 0)
            continue;
        const NameEntry *shared = names_seek(base, &cursor, entry->id);
        if (!shared || shared->size == 0)
            return false;
        entry->offset = start + shared->offset;
        entry->size = shared->size;
    }
    return true;
}

bool names_equal(const NameTable *table, const NameEntry *entry, const NameTable *other, const NameEntry *other_entry)
{
    return entry->kind == other_entry->kind && entry->size == other_entry->size &&
           memcmp(table->bytes.items + entry->offset, other->bytes.items + other_entry->offset, entry->size) == 0;
}

bool names_have(const NameTable *table, const NameTable *other, const NameEntry *entry)
{
    const NameEntry *own = names_find(table, entry->id);
    return own && names_equal(table, own, other, entry);
}

KindSet kinds_left_out_of_rollups(KindSet wanted)
{
    KindSet kinds = 0;
    for (TargetKind kind = 0; kind < TARGET_KIND_COUNT; kind++)
        if (kind_is_wanted(wanted, kind) && !kind_is_rolled_up(kind))
            kinds |= KIND_BIT(kind);
    return kinds;
}
