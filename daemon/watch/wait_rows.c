#include "watch/wait_rows.h"

#include "lib/name_hash.h"

#define MAX_HOLDER_ROWS 32768

void wait_totals_add(WaitTotals *sum, const WaitTotals *part)
{
    sum->total_ns += part->total_ns;
    for (size_t i = 0; i < LENGTH_OF(sum->cause_ns); i++)
        sum->cause_ns[i] += part->cause_ns[i];
    for (size_t i = 0; i < LONG_WAIT_CLASSES; i++)
        sum->long_waits[i] += part->long_waits[i];
}

static VictimRow *victim_row(WaitRows *rows, Cgroup *victim)
{
    uintptr_t end = (uintptr_t)map_get(&rows->victim_ends, victim->id);
    if (end > 0)
        return &rows->victims.items[end - 1];
    map_put(&rows->victim_ends, victim->id, (void *)(rows->victims.count + 1));
    return ARRAY_PUSH(rows->victims, (VictimRow){.cgroup = cgroup_ref(victim)});
}

void wait_rows_add_total(WaitRows *rows, Cgroup *victim, uint64_t ns)
{
    if (ns > 0)
        victim_row(rows, victim)->totals.total_ns += ns;
}

static void add_holder(WaitRows *rows, const HolderRow *added)
{
    uint64_t parts[4] = {added->victim, added->holder ? added->holder->id : 0};
    memcpy(parts + 2, added->command, HOOK_NAME_BYTES);
    uint64_t key = words_hash(parts, LENGTH_OF(parts));
    for (uintptr_t end; (end = (uintptr_t)map_get(&rows->holder_ends, key)); key++) {
        HolderRow *row = &rows->holders.items[end - 1];
        if (row->victim == added->victim && row->holder == added->holder &&
            memcmp(row->command, added->command, HOOK_NAME_BYTES) == 0) {
            row->ns += added->ns;
            return;
        }
    }
    if (rows->holders.count == MAX_HOLDER_ROWS)
        return;
    ARRAY_PUSH(rows->holders, *added);
    if (added->holder)
        cgroup_ref(added->holder);
    map_put(&rows->holder_ends, key, (void *)rows->holders.count);
}

static WaitCause cause_of(const HookWait *wait, const Cgroup *victim, const Cgroup *holder)
{
    switch (wait->holder.kind) {
    case HOOK_WAIT_TASK:
        return holder == victim ? WAIT_SELF : WAIT_CGROUP;
    case HOOK_WAIT_QUOTA:
        return WAIT_QUOTA;
    case HOOK_WAIT_STEAL:
        return WAIT_STEAL;
    default:
        return WAIT_KERNEL;
    }
}

void wait_rows_add(WaitRows *rows, Cgroup *victim, Cgroup *holder, const HookWait *wait)
{
    VictimRow *sums = victim_row(rows, victim);
    if (wait->holder.kind >= HOOK_WAITS_OVER_1MS) {
        for (size_t i = 0; i <= wait->holder.kind - HOOK_WAITS_OVER_1MS && i < LONG_WAIT_CLASSES; i++)
            sums->totals.long_waits[i] += wait->amount;
        return;
    }
    HolderRow row = {.victim = sums - rows->victims.items, .cause = cause_of(wait, victim, holder), .ns = wait->amount};
    sums->totals.cause_ns[row.cause] += row.ns;

    /* Older kernels leave the rest of a longer name behind the NUL. */
    const char *name = (const char *)wait->holder.name;
    size_t length = strnlen(name, HOOK_NAME_BYTES);
    if (wait->holder.kind == HOOK_WAIT_TASK && holder) {
        row.holder = holder;
        memcpy(row.command, name, length);
    } else if (wait->holder.kind == HOOK_WAIT_KERNEL_THREAD) {
        /* What follows a slash is a CPU or a worker's number. */
        const char *slash = memchr(name, '/', length);
        memcpy(row.command, name, slash ? (size_t)(slash - name) : length);
    } else if (wait->holder.kind == HOOK_WAIT_IDLE) {
        strcpy(row.command, IDLE_COMMAND);
    } else {
        return;
    }
    add_holder(rows, &row);
}

void wait_rows_done(WaitRows *rows)
{
    ARRAY_FOREACH (row, rows->victims)
        cgroup_unref(row->cgroup);
    ARRAY_FOREACH (row, rows->holders)
        cgroup_unref(row->holder);
    free(rows->victims.items);
    free(rows->holders.items);
    map_done(&rows->victim_ends);
    map_done(&rows->holder_ends);
    *rows = (WaitRows){0};
}
