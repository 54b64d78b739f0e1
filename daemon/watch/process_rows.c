#include "watch/process_rows.h"

#include "lib/clock.h"
#include "lib/name_hash.h"

/* Beyond the limit for processes, so many rows are left for names. */
#define SPARE_NAMES 256
/* A process that ran this long keeps its own row in a cgroup that is past its limit. */
#define BUSY_NS (5 * NS_PER_MS)

static bool is_row_of(const ProcessRow *row, const ProcessRow *wanted)
{
    const HookOwner *a = &row->slot.owner, *b = &wanted->slot.owner;
    return row->cgroup == wanted->cgroup && row->named == wanted->named && a->pid == b->pid &&
           a->start_ns == b->start_ns && memcmp(a->name, b->name, sizeof(a->name)) == 0;
}

/* Returns the row, or NULL and the key under which to put it. */
static ProcessRow *find_row(const ProcessRows *rows, const ProcessRow *wanted, uint64_t *ret_key)
{
    const HookOwner *owner = &wanted->slot.owner;
    const uint64_t parts[] = {wanted->cgroup->id, owner->pid, owner->name[0], owner->name[1]};
    for (uint64_t key = words_hash(parts, LENGTH_OF(parts));; key++) {
        uintptr_t end = (uintptr_t)map_get(&rows->by_owner, key);
        *ret_key = key;
        if (end == 0)
            return NULL;
        if (is_row_of(&rows->rows.items[end - 1], wanted))
            return &rows->rows.items[end - 1];
    }
}

static ProcessRow *add_row(ProcessRows *rows, const ProcessRow *wanted, uint64_t key, size_t row_words)
{
    ProcessRow *row = ARRAY_PUSH(rows->rows, *wanted);
    cgroup_ref(row->cgroup);
    map_put(&rows->by_owner, key, (void *)(uintptr_t)rows->rows.count);
    uintptr_t count = (uintptr_t)map_get(&rows->counts, row->cgroup->id) + 1;
    map_put(&rows->counts, row->cgroup->id, (void *)count);
    ARRAY_RESERVE(rows->words, rows->rows.count * row_words);
    memset(rows->words.items + rows->words.count, 0, row_words * sizeof(uint64_t));
    rows->words.count += row_words;
    return row;
}

static ProcessRow *choose_row(ProcessRows *rows, Cgroup *cgroup, const HookSlot *slot, size_t row_words,
                              size_t max_rows)
{
    size_t in_cgroup = (uintptr_t)map_get(&rows->counts, cgroup->id), in_all = rows->rows.count;
    ProcessRow wanted = {.cgroup = cgroup, .slot.owner = slot->owner, .named = slot->owner.pid != 0};
    /* Older kernels leave the rest of a longer name behind the NUL. */
    char *name = (char *)wanted.slot.owner.name;
    size_t length = strnlen(name, HOOK_NAME_BYTES);
    memset(name + length, 0, HOOK_NAME_BYTES - length);

    uint64_t key;
    ProcessRow *row = find_row(rows, &wanted, &key);
    bool has_room = in_all < max_rows && (in_cgroup < max_rows / 4 || slot->run_ns >= BUSY_NS);
    if (!row && !has_room) {
        wanted.slot.owner.pid = 0;
        wanted.slot.owner.start_ns = 0;
        row = find_row(rows, &wanted, &key);
        has_room = in_all < max_rows + 4 * (size_t)SPARE_NAMES && in_cgroup < max_rows / 4 + SPARE_NAMES;
    }
    if (!row && !has_room) {
        wanted = (ProcessRow){.cgroup = cgroup};
        row = find_row(rows, &wanted, &key);
    }
    return row ?: add_row(rows, &wanted, key, row_words);
}

uint64_t *process_rows_add(ProcessRows *rows, Cgroup *cgroup, const HookSlot *slot, size_t row_words, size_t max_rows)
{
    ProcessRow *row = choose_row(rows, cgroup, slot, row_words, max_rows);
    HookSlot *sum = &row->slot;
    sum->read_bytes += slot->read_bytes;
    sum->written_bytes += slot->written_bytes;
    sum->charged_ns = MAX(sum->charged_ns, slot->charged_ns);
    sum->owner.end |= slot->owner.end;
    if (slot->owner.described) {
        sum->owner.described = true;
        sum->parent = slot->parent;
        sum->uid = slot->uid;
    }
    return rows->words.items + (row - rows->rows.items) * row_words;
}

void process_rows_done(ProcessRows *rows)
{
    ARRAY_FOREACH (row, rows->rows)
        cgroup_unref(row->cgroup);
    free(rows->rows.items);
    free(rows->words.items);
    map_done(&rows->by_owner);
    map_done(&rows->counts);
    *rows = (ProcessRows){0};
}
