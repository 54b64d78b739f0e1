#include "query/rows/membership.h"

#include <assert.h>

#include "lib/text.h"
#include "query/rows/charges.h"
#include "query/rows/elapsed.h"
#include "query/rows/gauges.h"
#include "query/rows/table.h"

/* Above the bits that a process's key has after twenty years without a reboot. */
#define REBOOTS_SHIFT 58

/* `change` is 1 or -1. */
static void count_member(Rows *rows, Row *row, const Target *target, int change)
{
    assert(change > 0 || row->members > 0);
    row_settle(rows, row);
    const Grouping *grouping = rows->grouping;
    /* Of the processes in a command's session, only its own has the last column, which is its size. */
    bool is_command = grouping->of_command && target->kind == TARGET_PID &&
                      columns_have(&target->columns, rows->layout->columns.count - 1);
    rows->departed -= row->members == 0;
    row->members += change;
    rows->departed += row->members == 0;
    if (target->kind == TARGET_CPU)
        row->cpus += change;
    if (target->intermittent)
        row->intermittents += change;
    if (is_command)
        row->commands += change;
    for (size_t input = 0; input < rows->inputs; input++) {
        if (!has_input(rows, target, input))
            continue;
        row->presences[input].targets += change;
        row->presences[input].by_command |= is_command;
    }
}

static void take_label(void *context, Member *member)
{
    (void)context;
    Row *row = member->row;
    const char *label = member->target->label;
    if (scope_infos[row->scope].role != LISTS_TARGETS || !label || text_equal(row->label, label))
        return;
    free(row->label);
    row->label = xstrdup(label);
}

static void join(void *context, Member *member)
{
    Rows *rows = context;
    const Target *target = member->target;
    RowKey key = grouping_key(rows->grouping, target);
    /* A key is unique only until the machine reboots. */
    if (key.instance != 0)
        key.instance += rows->reboots << REBOOTS_SHIFT;
    Row *row = rows_find_or_add(rows, &key);
    member->row = row;
    member->joined_ns = rows->now.ns;
    count_member(rows, row, target, 1);
    take_label(rows, member);

    if (!kind_nests(target->kind) || !grouping_is_total(rows->grouping))
        return;
    if (!row->first_cgroup)
        row->first_cgroup = xstrdup(target->name);
    row->several_cgroups |= !text_equal(row->first_cgroup, target->name);
}

static void leave(void *context, Member *member)
{
    Rows *rows = context;
    gauges_take_readings(rows, member);
    count_member(rows, member->row, member->target, -1);
    member->row = NULL;
}

MemberListener rows_member_listener(Rows *rows)
{
    return (MemberListener){
        .reserve = rows_reserve, .join = join, .leave = leave, .update = take_label, .context = rows};
}
