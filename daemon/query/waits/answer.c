#include "query/waits/answer.h"

#include <math.h>

#include "lib/text.h"
#include "query/inspection.h"
#include "query/waits/accounts.h"
#include "query/waits/ending.h"

#define MAX_NAMED_HOLDERS 48
#define MAX_LEVELS 60
/* Of the time in which it ran or waited. A cgroup that uses many CPUs always waits a little. */
#define MIN_SHARE_WAITED 0.05
/* Stored times are whole microseconds. */
#define ROUNDING_SECONDS 5e-7

typedef struct {
    const WaitLevels *levels;
    const WaitEnding *ending;
    const LostTimes *lost;
} WaitContext;

static double sum_of(const double *bins, size_t first, size_t end)
{
    double sum = 0;
    for (size_t bin = first; bin < end; bin++)
        sum += bins[bin];
    return sum;
}

/* Pearson's, over the bins, or 0 if either is flat. */
static double correlate(const WaitAccount *account, const WaitHolder *holder)
{
    double weight = 0, x = 0, y = 0, xx = 0, yy = 0, xy = 0;
    for (size_t bin = 0; bin < BINS; bin++) {
        double seconds = account->bin_seconds[bin], held = holder->bins[bin], waited = account->bin_waits[bin];
        if (seconds == 0)
            continue;
        weight += seconds;
        x += held;
        y += waited;
        xx += held * held / seconds;
        yy += waited * waited / seconds;
        xy += held * waited / seconds;
    }
    double spread_x = xx - x * x / weight, spread_y = yy - y * y / weight;
    if (!(spread_x > 1e-6 * xx && spread_y > 1e-6 * yy))
        return 0;
    return fmax(fmin((xy - x * y / weight) / sqrt(spread_x * spread_y), 1), -1);
}

static json_t *new_part(WaitCause cause, const char *path, const char *label, double seconds)
{
    return json_pack("{ss so so sn sf}", "kind", wait_cause_names[cause], "target", json_text(path), "label",
                     json_text(label), "command", "seconds", seconds);
}

static bool has_gone(const WaitContext *context, const char *path)
{
    return context->ending->roster && !map_get_named(&context->ending->present, path);
}

static json_t *describe_holder(const WaitContext *context, const WaitAccount *account, const WaitHolder *holder,
                               double seconds)
{
    json_t *part = new_part(holder->cause, *holder->path ? holder->path : NULL, holder->label, seconds);
    double before = 0;
    for (size_t bin = 0; bin < BINS_BEFORE; bin++)
        before += holder->bins[bin];
    json_object_update_new(
        part, json_pack("{so sb sb sf sf}", "command", json_text(*holder->command ? holder->command : NULL), "below",
                        holder->role == HOLDER_BELOW, "gone", holder->counted && has_gone(context, holder->path),
                        "seconds_before", before, "correlation", correlate(account, holder)));
    return part;
}

static json_t *describe_rest(const WaitAccount *account, WaitCause cause, double seconds)
{
    const WaitSeries *victim = account->victim->series;
    if (cause == WAIT_SELF)
        return new_part(cause, victim->path, victim->label, seconds);
    const ThrottlingQuota *longest = &(ThrottlingQuota){0};
    ARRAY_FOREACH (quota, account->quotas)
        if (cause == WAIT_QUOTA && quota->seconds > longest->seconds)
            longest = quota;
    return new_part(cause, longest->path, longest->label, seconds);
}

static int compare_parts(const void *left, const void *right)
{
    double a = json_real_value(json_object_get(*(json_t *const *)left, "seconds"));
    double b = json_real_value(json_object_get(*(json_t *const *)right, "seconds"));
    return ORDER(b, a);
}

/* The totals by cause are the measure. What their holders leave of each is a part without a name. */
static json_t *describe_parts(const WaitContext *context, WaitAccount *account)
{
    double left[WAIT_CAUSE_COUNT], all_left = account->waited_seconds;
    for (WaitCause cause = 0; cause < WAIT_CAUSE_COUNT; cause++) {
        left[cause] = cause == WAIT_UNATTRIBUTED ? all_left : fmin(fmax(account->cause_seconds[cause], 0), all_left);
        all_left -= left[cause];
    }
    json_t *parts[MAX_NAMED_HOLDERS + WAIT_CAUSE_COUNT];
    size_t count = 0;
    wait_holders_rank(&account->holders, account->bin_seconds, MAX_NAMED_HOLDERS);
    ARRAY_FOREACH (holder, account->holders.list) {
        double seconds = fmin((*holder)->seconds, left[(*holder)->cause]);
        left[(*holder)->cause] -= seconds;
        if (seconds > ROUNDING_SECONDS)
            parts[count++] = describe_holder(context, account, *holder, seconds);
    }
    for (WaitCause cause = 0; cause < WAIT_CAUSE_COUNT; cause++)
        if (left[cause] > ROUNDING_SECONDS)
            parts[count++] = describe_rest(account, cause, left[cause]);
    qsort(parts, count, sizeof(json_t *), compare_parts);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, parts[i]);
    return list;
}

/* A step's wait and length are spread evenly over the parts of the range that it covers. */
static json_t *describe_levels(const WaitLevels *levels, const WaitAccount *account)
{
    double waits[MAX_LEVELS] = {0}, seconds[MAX_LEVELS] = {0};
    double part_ns = (double)(levels->range.until_ns - levels->range.since_ns) / MAX_LEVELS;
    SCOPED(free) float *waited = wait_series_expand(levels, account->victim->series);
    ARRAY_FOREACH (step, levels->steps) {
        size_t index = step - levels->steps.items;
        if (step->seconds == 0)
            continue;
        bool is_own = account->number == 0 || account->victim->episodes[index] == account->number;
        double from = (double)(step->since_ns - levels->range.since_ns) / part_ns;
        double to = (double)(step->until_ns - levels->range.since_ns) / part_ns;
        for (size_t part = (size_t)fmax(from, 0); part < MAX_LEVELS && (double)part < to; part++) {
            double share = (fmin(to, (double)part + 1) - fmax(from, (double)part)) / (to - from);
            seconds[part] += share * step->seconds;
            waits[part] += is_own ? share * waited[index] : 0;
        }
    }
    json_t *list = json_array();
    for (size_t part = 0; part < MAX_LEVELS; part++)
        json_array_append_new(list, json_finite(round(1e4 * waits[part] / seconds[part]) / 100));
    return list;
}

static bool overlaps_damage(const LostTimes *lost, TimeRange range)
{
    for (size_t i = 0; i < lost->count; i++)
        if (lost->ranges[i].range.since_ns <= range.until_ns && lost->ranges[i].range.until_ns >= range.since_ns)
            return true;
    return false;
}

/* Its earlier use is that of the last moments without such waits. It may itself have started only a little before, and
 * the episode may have begun before the range. */
static void add_use(const WaitAccount *account, json_t *entry)
{
    double level = account->waited_seconds / sum_of(account->bin_seconds, BINS_BEFORE, BINS);
    size_t last = BINS_BEFORE - 1;
    for (size_t bin = 0; bin < BINS_BEFORE; bin++)
        if (account->bin_waits[bin] < level / 4 * account->bin_seconds[bin])
            last = bin;
    json_object_update_new(entry,
                           json_pack("{sf so}", "ran_seconds", sum_of(account->bin_runs, BINS_BEFORE, BINS),
                                     "cpus_before", json_finite(account->bin_runs[last] / account->bin_seconds[last])));
}

static json_t *describe_account(const WaitContext *context, WaitAccount *account)
{
    const WaitSeries *series = account->victim->series;
    double seconds_before = sum_of(account->bin_seconds, 0, BINS_BEFORE);
    int64_t since_ns =
        account->number != 0 && account->stalled_since_ns ? account->stalled_since_ns : account->range.since_ns;
    double seconds = sum_of(account->bin_seconds, BINS_BEFORE, BINS);
    seconds += (double)(account->range.since_ns - since_ns) / NS_PER_S;
    SCOPED(free) char *cpus = cpuset_format(&account->cpus);
    bool partial = account->partial || overlaps_damage(context->lost, account->range);
    json_t *entry =
        json_pack("{so so sb sI sI sf sf sf sf so sb ss so so}", "target", json_text(series->path), "label",
                  json_text(series->label), "whole", account->number == 0, "since_ns", (json_int_t)since_ns, "until_ns",
                  (json_int_t)account->range.until_ns, "seconds", seconds, "waited_seconds", account->waited_seconds,
                  "seconds_before", seconds_before, "waited_seconds_before", sum_of(account->bin_waits, 0, BINS_BEFORE),
                  "cpus", json_text(*cpus ? cpus : NULL), "gone", has_gone(context, series->path), "quality",
                  quality_names[partial ? QUALITY_PARTIAL : QUALITY_EXACT], "behind", describe_parts(context, account),
                  "levels", describe_levels(context->levels, account));
    if (account->has_own_time)
        add_use(account, entry);
    return entry;
}

static bool matters(const WaitAccount *account)
{
    double ran_seconds = sum_of(account->bin_runs, BINS_BEFORE, BINS);
    return account->number == 0 ||
           account->waited_seconds >= MIN_SHARE_WAITED * (account->waited_seconds + ran_seconds);
}

static void add_longest(const WaitLevels *levels, json_t *reply)
{
    const WaitSeries *longest = NULL;
    MAP_FOREACH (entry, &levels->series)
        if (!longest || ((const WaitSeries *)entry->value)->seconds > longest->seconds)
            longest = entry->value;
    if (longest)
        json_object_set_new(reply, "longest",
                            json_pack("{so so sf}", "target", json_text(longest->path), "label",
                                      json_text(longest->label), "seconds", longest->seconds));
}

static int add_account(History *history, const WaitLevels *levels, int64_t interval_ns, json_t *reply, Error *error)
{
    SCOPED(wait_ending_done) WaitEnding ending = {0};
    SCOPED(wait_accounts_done) WaitAccounts accounts = {0};
    LostTimes lost = history->lost;
    int r = wait_ending_read(history, levels->measured, interval_ns, &ending, error);
    if (r == 0 && ending.measured)
        r = wait_accounts_read(history, levels, &accounts, error);
    history->lost = lost; /* Damage before the range costs it nothing. */
    if (r < 0 || !ending.measured)
        return r;

    WaitContext context = {levels, &ending, &lost};
    ARRAY_FOREACH (account, accounts.list)
        if (matters(*account))
            json_array_append_new(json_object_get(reply, "episodes"), describe_account(&context, *account));
    add_longest(levels, reply);
    json_object_update_new(reply, json_pack("{sI sI sI so}", "measured_since_ns", (json_int_t)levels->measured.since_ns,
                                            "measured_until_ns", (json_int_t)levels->measured.until_ns, "omitted",
                                            (json_int_t)levels->omitted + (json_int_t)accounts.omitted, "still_waiting",
                                            json_from_strings(&ending.still_waiting)));
    return 0;
}

static int find_interval(const History *history, int64_t *ret, Error *error)
{
    SCOPED(layouts_done) Layouts layouts = {0};
    int r = store_list_layouts(history->store, history->session, &layouts, error);
    ARRAY_FOREACH (layout, layouts)
        *ret = (*layout)->interval_ns ?: *ret;
    return r;
}

/* An open end of the range is that of the session. */
static TimeRange bound_range(TimeRange range, const SessionRecord *session)
{
    if (range.since_ns <= TIME_RANGE_ALL.since_ns)
        range.since_ns = session->started_ns;
    if (range.until_ns >= TIME_RANGE_ALL.until_ns)
        range.until_ns = session->ended_ns ?: clock_ns(CLOCK_REALTIME);
    range.since_ns = MIN(MAX(range.since_ns, 0), TIME_RANGE_ALL.until_ns - 1);
    range.until_ns = MAX(range.until_ns, range.since_ns + 1);
    return range;
}

int waits_answer(Store *store, const SessionRecord *session, const Selection *selection,
                 const ReplyWriter *reply_writer, json_t **ret, Error *error)
{
    SCOPED(note_list_done) NoteList notes = {0};
    SCOPED(grouping_done) Grouping grouping = grouping_begin(selection);
    SCOPED(wait_levels_done) WaitLevels levels = {0};
    History history = {.store = store, .session = session->id, .reply_writer = reply_writer};
    int64_t interval_ns = NS_PER_S;
    int r = history_begin(&history, selection, &notes, error);
    if (r == 0 && selection->cgroups.count > 0)
        r = inspect_session(&history, &grouping, INSPECT_TO_ANSWER, error) ?: grouping_decide(&grouping, &notes, error);
    if (r == 0)
        r = find_interval(&history, &interval_ns, error);
    history.range = bound_range(history.range, session);
    if (r == 0)
        r = wait_levels_read(&history, &grouping.cgroups, interval_ns, &levels, error);
    if (r < 0)
        return r;

    SCOPED(json_decref)
    json_t *reply = json_pack("{so sI sI sI s[]}", "session", json_text(session->name), "since_ns",
                              (json_int_t)levels.range.since_ns, "until_ns", (json_int_t)levels.range.until_ns,
                              "step_ns", (json_int_t)levels.step_ns, "episodes");
    if (levels.measured.since_ns < levels.measured.until_ns)
        r = add_account(&history, &levels, interval_ns, reply, error);
    if (r < 0)
        return r;
    history_note_damage(&history, &notes);
    note_put_in_reply(&notes, reply);
    *ret = STEAL(reply);
    return 0;
}
