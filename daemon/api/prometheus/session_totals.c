#include "api/prometheus/session_totals.h"

/* A target that has gone stays this long, so that a scrape sees its last counts and a restart goes on from them. */
#define LINGER_NS (2 * NS_PER_MINUTE)
/* rate() extends a series that has ended by half a scrape interval, which adds 50% to one of two samples. So while
 * there is room, a target stays for this many of the slowest server's intervals. */
#define LINGER_SCRAPES 10
/* It stays this long for a server that has yet to get its last counts, which may take two scrapes. */
#define MAX_LINGER_NS (2 * MAX_SCRAPE_INTERVAL_NS)
/* A command is not gone while it is idle. It keeps its series this long, which a rate() over five minutes needs. */
#define MAX_IDLE_NS (10 * NS_PER_MINUTE)
/* A session keeps at most this many times max-series series of targets that have gone. */
#define MAX_SCRAPES_OF_GONE 4

static void totals_row_free(TotalsRow *row)
{
    free(row->key);
    target_unref(row->target);
    free(row);
}

SessionTotals *session_totals_new(const char *name, bool standing, Layout *layout)
{
    SessionTotals *session = xcalloc(1, sizeof(*session));
    session->standing = standing;
    write_label(&session->label, "session", name);
    session->layout = layout_ref(layout);
    session->columns = xcalloc(layout->columns.count, sizeof(ColumnTotals));
    for (size_t i = 0; i < layout->columns.count; i++) {
        ColumnTotals *info = &session->columns[i];
        info->measure = measure_kind_of(&layout->columns.items[i], &info->factor);
        write_label(&info->label, "event", layout->columns.items[i].name);
        info->label.count--;
        buffer_add(&info->label, "} ");
    }
    return session;
}

void session_totals_free(SessionTotals *session)
{
    ARRAY_FOREACH (row, session->rows)
        totals_row_free(*row);
    ARRAY_FOREACH (row, session->commands)
        totals_row_free(*row);
    free(session->commands.items);
    for (size_t i = 0; i < session->layout->columns.count; i++)
        buffer_done(&session->columns[i].label);
    free(session->rows.items);
    free(session->evictions.items);
    free(session->columns);
    map_done(&session->by_key);
    map_done(&session->by_id);
    cgroup_roles_done(&session->roles);
    buffer_done(&session->label);
    roster_unref(session->roster);
    layout_unref(session->layout);
    free(session);
}

MeasureKind totals_row_measure(const SessionTotals *session, const TotalsRow *row, size_t column)
{
    MeasureKind measure = session->columns[column].measure;
    bool by_hook = row->target->kind == TARGET_CGROUP || row->target->kind == TARGET_COMMAND;
    bool partial = by_hook && measure == MEASURE_EVENTS && session->layout->columns.items[column].budgeted;
    return partial ? MEASURE_PARTIAL_EVENTS : measure;
}

bool totals_row_has_value(const SessionTotals *session, const TotalsRow *row, size_t column)
{
    const Column *info = &session->layout->columns.items[column];
    const Total *total = &row->totals[column];
    if (!columns_have(&row->target->columns, column) || info->hidden)
        return false;
    /* Few scrapes follow a counted interval, and a rate needs two. */
    if (totals_row_measure(session, row, column) == MEASURE_PARTIAL_EVENTS)
        return total->read;
    return total->unknown_in != session->frames && (!info->gauge || (total->read && !row->gone_ns));
}

size_t totals_row_count_series(const SessionTotals *session, const TotalsRow *row)
{
    size_t series = 0;
    for (size_t i = 0; i < session->layout->columns.count; i++)
        series += totals_row_has_value(session, row, i);
    return series;
}

/* NULL for a new command, if the session has `max_commands` already. */
static TotalsRow *totals_row_for(SessionTotals *session, Target *target, CgroupRole role, size_t max_commands)
{
    SCOPED(buffer_done) Buffer key = {0};
    buffer_add_char(&key, (char)('A' + target->kind));
    /* The machine is several targets, with other columns and the same labels. */
    buffer_add(&key, target->kind == TARGET_MACHINE ? target->name : "");
    size_t labels_at = key.count;
    buffer_add_char(&key, '{');
    buffer_add_buffer(&key, &session->label);
    const char *blank_labels = write_target_labels(&key, target, role);
    buffer_add_char(&key, '\0');

    TotalsRow *row = map_get_named(&session->by_key, key.items);
    bool is_command = target->kind == TARGET_COMMAND;
    if (!row && is_command && session->commands.count >= max_commands)
        return NULL;
    if (!row) {
        row = xcalloc(1, sizeof(TotalsRow) + session->layout->columns.count * sizeof(Total));
        if (is_command)
            ARRAY_PUSH(session->commands, row);
        else
            ARRAY_PUSH(session->rows, row);
        row->key = xstrdup(key.items);
        row->labels = row->key + labels_at;
        row->blank_labels = blank_labels;
        map_put_named(&session->by_key, row->key, row);
    }
    row->role = role;
    if (!row->target || row->target->id <= target->id)
        target_unref(EXCHANGE(row->target, target_ref(target)));
    return row;
}

/* A target's labels have changed. To Prometheus that is another series, so counts that it has stored under the old
 * labels must stay there, or a sum would have them twice. */
static void carry_over(const SessionTotals *session, TotalsRow *from, TotalsRow *to)
{
    from->moved = !from->stored && from->roster != session->rosters;
    for (size_t i = 0; i < session->layout->columns.count; i++) {
        if (session->layout->columns.items[i].gauge) {
            to->totals[i] = from->totals[i];
        } else if (from->moved) {
            to->totals[i].value += EXCHANGE(from->totals[i].value, 0);
            to->totals[i].read |= from->totals[i].read;
        }
    }
}

/* Marks the rows that the last roster lacked, and returns how many series they have that are not optional. */
static size_t mark_gone(SessionTotals *session, ScraperSet scrapers, int64_t now_ns)
{
    size_t series = 0;
    ARRAY_FOREACH (entry, session->rows) {
        TotalsRow *row = *entry;
        if (row->roster == session->rosters)
            continue;
        row->awaited = row->gone_ns ? row->awaited & scrapers : scrapers;
        row->gone_ns = row->gone_ns ?: now_ns;
        row->optional = row->moved || (!row->awaited && now_ns - row->gone_ns > LINGER_NS);
        series += row->optional ? 0 : totals_row_count_series(session, row);
    }
    return series;
}

static bool has_expired(const TotalsRow *row, const ActiveScrapers *scrapers, int64_t now_ns)
{
    int64_t age_ns = now_ns - row->gone_ns;
    return row->moved || age_ns > MAX_LINGER_NS ||
           (row->optional && age_ns > LINGER_SCRAPES * scrapers->longest_interval_ns);
}

/* If too many have gone, the optional rows make room first, and then the oldest of the others. */
void session_totals_expire(SessionTotals *session, const TotalsPolicy *policy, int64_t now_ns)
{
    size_t kept = 0, evicted = 0, left = mark_gone(session, policy->scrapers.all, now_ns);
    size_t optional_room = policy->max_series - MIN(left, policy->max_series);
    ARRAY_FOREACH (entry, session->rows) {
        TotalsRow *row = *entry;
        size_t series = row->gone_ns ? totals_row_count_series(session, row) : 0;
        bool fits = row->optional ? series <= optional_room : left <= MAX_SCRAPES_OF_GONE * policy->max_series;
        if (!row->gone_ns || (fits && !has_expired(row, &policy->scrapers, now_ns))) {
            optional_room -= row->optional ? series : 0;
            session->rows.items[kept++] = row;
            continue;
        }
        if (!row->optional) {
            left -= series;
            evicted += row->scraped && !row->awaited ? 0 : series;
        }
        map_remove_named(&session->by_key, row->key);
        totals_row_free(row);
    }
    session->rows.count = kept;

    while (session->evictions.count > 0 && now_ns - session->evictions.items[0].at_ns > LINGER_NS)
        ARRAY_REMOVE_AT(session->evictions, session->evictions.items);
    if (evicted > 0)
        ARRAY_PUSH(session->evictions, (Eviction){now_ns, evicted});
}

static void forget_idle_commands(SessionTotals *session, int64_t now_ns)
{
    size_t kept = 0;
    ARRAY_FOREACH (entry, session->commands) {
        TotalsRow *row = *entry;
        if (row->roster == session->rosters)
            row->active_ns = now_ns;
        if (now_ns - row->active_ns <= MAX_IDLE_NS) {
            session->commands.items[kept++] = row;
            continue;
        }
        map_remove_named(&session->by_key, row->key);
        totals_row_free(row);
    }
    session->commands.count = kept;
}

static bool has_new_cgroup(const SessionTotals *session, const Roster *roster)
{
    for (size_t i = 0; i < roster->count; i++) {
        const Target *target = roster->targets[i];
        const TotalsRow *row = map_get(&session->by_id, target->id);
        if (target->kind == TARGET_CGROUP && (!row || row->target != target))
            return true;
    }
    return false;
}

/* `before` is the target's row of the last roster, if it had one. */
static TotalsRow *follow_target(SessionTotals *session, Target *target, TotalsRow *before, bool roles_changed,
                                size_t max_commands)
{
    bool same_target = before && before->target == target;
    if (same_target && !roles_changed)
        return before;
    CgroupRole role = cgroup_role_of(&session->roles, target);
    if (same_target && memcmp(&role, &before->role, sizeof(role)) == 0)
        return before;
    session->has_pods |= cgroup_is_of_kubernetes(target);
    TotalsRow *row = totals_row_for(session, target, role, max_commands);
    if (before && row && row != before)
        carry_over(session, before, row);
    return row;
}

static void follow_roster(SessionTotals *session, const TotalsPolicy *policy, const Frame *frame)
{
    bool roles_changed = has_new_cgroup(session, frame->roster);
    if (roles_changed)
        cgroup_roles_update(&session->roles, frame->roster);
    SCOPED(map_done) Map earlier = EXCHANGE(session->by_id, (Map){0});
    session->rosters++;
    for (size_t i = 0; i < frame->roster->count; i++) {
        Target *target = frame->roster->targets[i];
        if (!kind_infos[target->kind].prometheus_family || (target->kind == TARGET_COMMAND && !policy->with_commands))
            continue;
        TotalsRow *row = follow_target(session, target, map_get(&earlier, target->id), roles_changed,
                                       /* max_commands */ policy->max_series);
        if (!row)
            continue;
        row->roster = session->rosters;
        row->gone_ns = 0;
        row->scraped = false;
        row->optional = false;
        row->moved = false;
        map_put(&session->by_id, target->id, row);
    }
    roster_unref(EXCHANGE(session->roster, roster_ref(frame->roster)));
    session_totals_expire(session, policy, frame->monotonic_ns);
}

static void add_samples(SessionTotals *session, const Frame *frame)
{
    const Layout *layout = session->layout;
    session->frames++;
    for (size_t i = 0; i < layout->columns.count; i++)
        session->columns[i].coverage = COVERAGE_FULL;
    ARRAY_FOREACH (sample, frame->samples) {
        TotalsRow *row = sample->column < layout->columns.count ? map_get(&session->by_id, sample->target) : NULL;
        if (!row)
            continue;
        Total *total = &row->totals[sample->column];
        ColumnTotals *info = &session->columns[sample->column];
        info->coverage = MIN(info->coverage, sample->coverage);
        if (sample->quality == QUALITY_UNKNOWN) {
            total->unknown_in = session->frames;
        } else {
            total->value = sample->value + (layout->columns.items[sample->column].gauge ? 0 : total->value);
            total->read = true;
        }
    }
}

void session_totals_add(SessionTotals *session, const TotalsPolicy *policy, const Frame *frame)
{
    if (frame->roster != session->roster)
        follow_roster(session, policy, frame);
    forget_idle_commands(session, frame->monotonic_ns);
    add_samples(session, frame);
}
