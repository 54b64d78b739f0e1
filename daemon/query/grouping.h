/* Which of a session's targets a query reads, which row each one goes to, and which columns and metrics such a row has.
 * It all follows from --by, --cgroup and the tables of scopes, kinds and values. */
#pragma once

#include "lib/name_hash.h"
#include "proto/note.h"
#include "query/cgroup_filter.h"
#include "query/selection.h"

/* Narrows a query to some of its rows. */
typedef struct {
    bool (*wants)(void *context, const char *name); /* NULL wants all. */
    void *context;
} RowFilter;

/* Wants the rows whose name_hash() is in the set, which it borrows. */
RowFilter row_filter_of_names(HashSet *names);

typedef struct {
    const Selection *selection;
    CgroupFilter cgroups;
    RowFilter only;
    /* The session measured a command. If it also has cgroups, the command's process has only its times and size. */
    bool of_command;
    KindSet kinds_seen;    /* Those that the session has. Empty before its first frame. */
    KindSet kinds_ignored; /* The session has them only at other times than the query asks about. */
    bool has_processes;    /* It records commands and processes, though it may have none yet. */

    /* grouping_decide() sets these. */
    Scope by;
    Scope source;  /* The scope whose targets it reads. It differs from `by` for a total. */
    KindSet kinds; /* The kinds that it reads. */
} Grouping;

/* Next, call inspect_session() or, for each target of a frame, grouping_inspect_target(). Then grouping_decide(). */
Grouping grouping_begin(const Selection *selection);
void grouping_inspect_target(Grouping *grouping, const Target *target);
int grouping_decide(Grouping *grouping, NoteList *notes, Error *error);
void grouping_done(Grouping *grouping);
DEFINE_SCOPED_VALUE(Grouping, grouping_done)

static inline bool grouping_reads(const Grouping *grouping, TargetKind kind)
{
    return (grouping->kinds & KIND_BIT(kind)) != 0;
}

static inline bool grouping_reads_machine(const Grouping *grouping)
{
    return scope_divides_machine(grouping->source);
}

/* Whether the rows are of cgroups, processes or the like. */
bool grouping_reads_tasks(const Grouping *grouping);

/* Whether the rows are of commands or processes. */
static inline bool grouping_reads_in_cgroups(const Grouping *grouping)
{
    return grouping->kinds && kind_is_in_cgroup(kinds_first(grouping->kinds));
}

/* The same for what --by and --command say, which is known before grouping_decide(). */
static inline bool grouping_asks_in_cgroups(const Grouping *grouping)
{
    return grouping->selection->commands.count > 0 ||
           kinds_of_scope(grouping->selection->by) & kinds_where(kind_is_in_cgroup);
}

/* Whether rollups lack the targets that it reads. */
static inline bool grouping_needs_intervals(const Grouping *grouping)
{
    return grouping->kinds && kind_infos[kinds_first(grouping->kinds)].kept == KEPT_WITH_INTERVALS;
}

/* Whether rows are phases or repeats. */
static inline bool grouping_by_span(const Grouping *grouping)
{
    return scope_infos[grouping->by].role == DIVIDES_TIME;
}

/* Whether it reads phases that were narrowed to one process, which stand outside the total. */
static inline bool grouping_reads_overlapping(const Grouping *grouping)
{
    return grouping->by == SCOPE_PHASE || (grouping->selection->phase && scope_is_total(grouping->by));
}

/* Whether all targets go to one row. */
static inline bool grouping_is_total(const Grouping *grouping)
{
    return scope_is_total(grouping->by);
}

/* Whether each row lasts for the whole step, since frames leave its targets out while they are idle. */
static inline bool grouping_fills_steps(const Grouping *grouping)
{
    return grouping->kinds && kind_infos[kinds_first(grouping->kinds)].absent_when_idle && !grouping_by_span(grouping);
}

typedef struct {
    Scope scope;
    int64_t number;       /* Orders the rows of a scope, before their names do. */
    const char *borrowed; /* The name, unless it is NULL and `text` holds that. */
    char text[24];
    uint64_t instance; /* Tells rows of one name apart, and orders them. 0 unless KindInfo.rows_by_key. */
} RowKey;

static inline const char *row_key_name(const RowKey *key)
{
    return key->borrowed ? key->borrowed : key->text;
}

/* The row that a target goes to, such as its socket or its own path. So all cgroups that ever had one path are one row,
 * while processes of one name have a row for each key. The RowKey may borrow the target's name. */
RowKey grouping_key(const Grouping *grouping, const Target *target);

bool grouping_wants(const Grouping *grouping, const Target *target);
/* The same, for a target of an overlapping layout. */
bool grouping_wants_overlapping(const Grouping *grouping, const Target *target);
/* Whether a scan of the store must deliver the target. */
bool grouping_needs(const Grouping *grouping, const Target *target);
/* The kinds that a scan must deliver. */
KindSet grouping_needed_kinds(const Grouping *grouping);
/* The name of the only target that is needed, if frames without it make no difference to such steps. Otherwise NULL. */
const char *grouping_sole_target(const Grouping *grouping, int64_t step_ns);

/* Whether rows have the column at all, be it as unsupported. */
bool grouping_has_column(const Grouping *grouping, const Column *column);
/* The same for a metric, apart from its inputs. */
bool grouping_has_metric(const Grouping *grouping, const Metric *metric);
