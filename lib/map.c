#include "lib/map.h"

#include "lib/memory.h"
#include "lib/name_hash.h"
#include "lib/text.h"

static size_t home_slot(const Map *map, uint64_t key)
{
    return (key * UINT64_C(0x9e3779b97f4a7c15) >> 32) & (map->capacity - 1);
}

/* The entry with this key, or the free one where it belongs. */
static MapEntry *probe(const Map *map, uint64_t key, const char *name)
{
    for (size_t slot = home_slot(map, key);; slot = (slot + 1) & (map->capacity - 1)) {
        MapEntry *entry = &map->entries[slot];
        if (!entry->value || (entry->key == key && text_equal(entry->name, name)))
            return entry;
    }
}

static void put(Map *map, MapEntry added)
{
    assert(added.value);
    if (2 * (map->count + 1) > map->capacity) {
        Map old = *map;
        map->capacity = old.capacity ? 2 * old.capacity : 16;
        map->entries = xcalloc(map->capacity, sizeof(MapEntry));
        MAP_FOREACH (entry, &old)
            *probe(map, entry->key, entry->name) = *entry;
        free(old.entries);
    }
    MapEntry *entry = probe(map, added.key, added.name);
    map->count += !entry->value;
    *entry = added;
}

static void *take(Map *map, uint64_t key, const char *name)
{
    MapEntry *found = map->count ? probe(map, key, name) : NULL;
    if (!found || !found->value)
        return NULL;
    void *value = found->value;
    /* Later entries of the run move up, so that no probe ends early at the hole. */
    size_t mask = map->capacity - 1, hole = found - map->entries;
    for (size_t slot = (hole + 1) & mask; map->entries[slot].value; slot = (slot + 1) & mask) {
        if (((slot - home_slot(map, map->entries[slot].key)) & mask) >= ((slot - hole) & mask)) {
            map->entries[hole] = map->entries[slot];
            hole = slot;
        }
    }
    map->entries[hole] = (MapEntry){0};
    map->count--;
    return value;
}

void *map_get(const Map *map, uint64_t key)
{
    return map->count ? probe(map, key, NULL)->value : NULL;
}

void map_put(Map *map, uint64_t key, void *value)
{
    put(map, (MapEntry){.key = key, .value = value});
}

void *map_remove(Map *map, uint64_t key)
{
    return take(map, key, NULL);
}

void *map_get_named(const Map *map, const char *name)
{
    return map->count ? probe(map, name_hash(name), name)->value : NULL;
}

void map_put_named(Map *map, const char *name, void *value)
{
    put(map, (MapEntry){.key = name_hash(name), .name = name, .value = value});
}

void *map_remove_named(Map *map, const char *name)
{
    return take(map, name_hash(name), name);
}

MapEntry *map_next(const Map *map, MapEntry *previous)
{
    for (size_t slot = previous ? (size_t)(previous - map->entries) + 1 : 0; slot < map->capacity; slot++)
        if (map->entries[slot].value)
            return &map->entries[slot];
    return NULL;
}

void map_done(Map *map)
{
    free(map->entries);
    *map = (Map){0};
}
