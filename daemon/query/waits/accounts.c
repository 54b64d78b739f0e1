#include "query/waits/accounts.h"

#include "lib/ancestor.h"
#include "lib/text.h"

#define MAX_ACCOUNTS 200
/* The further episodes of a cgroup come after all others, so that it cannot take every place. */
#define MAX_FAVOURED_EACH 10
#define MIN_TIME_BEFORE_NS (30 * NS_PER_S)
#define BYTES_PER_HOLDER 400
/* Pressure of this share of a frame, of which no wait has ended, is the start of a long wait. */
#define STALLED_SHARE 0.5

typedef struct {
    const WaitSeries *series;
    uint16_t number;
    TimeRange range;
    double seconds;
    bool is_further;
} EpisodeChoice;

typedef ARRAY(EpisodeChoice) EpisodeChoices;
typedef ARRAY(WaitVictim *) WaitVictims;

/* Choosing. */

static int compare_choices(const void *left, const void *right)
{
    const EpisodeChoice *a = left, *b = right;
    int order = (a->number != 0) - (b->number != 0) ?: a->is_further - b->is_further ?: ORDER(b->seconds, a->seconds);
    return order ?: strcmp(a->series->path, b->series->path) ?: a->number - b->number;
}

static void keep_largest(WaitAccounts *accounts, EpisodeChoices *choices)
{
    if (choices->count > 1)
        qsort(choices->items, choices->count, sizeof(EpisodeChoice), compare_choices);
    accounts->omitted += choices->count - MIN(choices->count, MAX_ACCOUNTS);
    choices->count = MIN(choices->count, MAX_ACCOUNTS);
}

/* The caller frees the numbers. */
static uint16_t *number_steps(const WaitLevels *levels, const float *waited, size_t *ret_count)
{
    uint16_t *numbers = xcalloc(levels->steps.count, sizeof(*numbers));
    *ret_count = episodes_find(levels->steps.items, waited, levels->steps.count, numbers);
    return numbers;
}

static void add_episodes(const WaitLevels *levels, const WaitSeries *series, EpisodeChoices *choices)
{
    size_t count;
    SCOPED(free) float *waited = wait_series_expand(levels, series);
    SCOPED(free) uint16_t *numbers = number_steps(levels, waited, &count);
    SCOPED(free) EpisodeChoice *found = xcalloc(count + 1, sizeof(*found));
    for (size_t number = 0; number <= count; number++)
        found[number] = (EpisodeChoice){series, number, .range = TIME_RANGE_NONE};
    ARRAY_FOREACH (step, levels->steps) {
        size_t index = step - levels->steps.items;
        EpisodeChoice *choice = &found[numbers[index]];
        if (step->seconds > 0)
            choice->range = time_range_join(choice->range, (TimeRange){step->since_ns, step->until_ns});
        choice->seconds += waited[index];
    }
    qsort(found + 1, count, sizeof(*found), compare_choices);
    for (size_t rank = 1; rank <= count && found[rank].seconds >= MIN_EPISODE_SECONDS; rank++) {
        found[rank].is_further = rank > MAX_FAVOURED_EACH;
        ARRAY_PUSH(*choices, found[rank]);
    }
}

static void open_account(WaitAccounts *accounts, const EpisodeChoice *choice)
{
    const WaitLevels *levels = accounts->levels;
    WaitVictim *victim = map_get_named(&accounts->victims, choice->series->path);
    if (!victim) {
        size_t count;
        SCOPED(free) float *waited = wait_series_expand(levels, choice->series);
        victim =
            xmemdup(&(WaitVictim){choice->series, .episodes = number_steps(levels, waited, &count)}, sizeof(*victim));
        map_put_named(&accounts->victims, choice->series->path, victim);
    }
    WaitAccount account = {.victim = victim,
                           .number = choice->number,
                           .range = choice->range,
                           .before_ns = choice->range.since_ns - MAX(MIN_TIME_BEFORE_NS, 2 * levels->step_ns),
                           .bin = -1};
    WaitAccount *kept = xmemdup(&account, sizeof(account));
    ARRAY_PUSH(accounts->list, kept);
    ARRAY_PUSH(victim->accounts, kept);
}

static void open_accounts(WaitAccounts *accounts)
{
    const WaitLevels *levels = accounts->levels;
    EpisodeChoices choices = {0};
    MAP_FOREACH (entry, &levels->series) {
        const WaitSeries *series = entry->value;
        if (levels->filtered)
            ARRAY_PUSH(choices, (EpisodeChoice){series, 0, levels->measured, .seconds = series->seconds});
        if (series->seconds >= MIN_EPISODE_SECONDS)
            add_episodes(levels, series, &choices);
        if (choices.count > 8 * (size_t)MAX_ACCOUNTS)
            keep_largest(accounts, &choices);
    }
    keep_largest(accounts, &choices);
    ARRAY_FOREACH (choice, choices)
        open_account(accounts, choice);
    free(choices.items);
}

/* Reading. */

typedef struct {
    WaitAccounts *accounts;
    Map below;       /* From a path to the WaitVictims in and below it, since its quota can hold those back. */
    Strings paths;   /* The keys of that. */
    TimeRange frame; /* The present one. */
} AccountPass;

static void index_ancestors(AccountPass *pass, WaitVictim *victim)
{
    SCOPED(free) char *path = xstrdup(victim->series->path);
    do {
        WaitVictims *below = map_get_named(&pass->below, path);
        if (!below) {
            below = xcalloc(1, sizeof(*below));
            strings_add(&pass->paths, path);
            map_put_named(&pass->below, pass->paths.items[pass->paths.count - 1], below);
        }
        ARRAY_PUSH(*below, victim);
    } while (path_go_up(path));
}

static void account_pass_done(AccountPass *pass)
{
    MAP_FOREACH (entry, &pass->below) {
        free(((WaitVictims *)entry->value)->items);
        free(entry->value);
    }
    map_done(&pass->below);
    strings_done(&pass->paths);
}

DEFINE_SCOPED_VALUE(AccountPass, account_pass_done)

/* The victim that a cgroup's tasks are a part of, or NULL. */
static WaitVictim *find_victim(const WaitAccounts *accounts, const char *path)
{
    WaitVictim *victim = map_get_named(&accounts->victims, path);
    if (victim || !accounts->levels->filtered)
        return victim;
    return ancestor_find(&accounts->victims, path) ?: map_get_named(&accounts->victims, "/");
}

static bool wants(void *context, WaitTarget *target)
{
    const AccountPass *pass = context;
    target->victim = find_victim(pass->accounts, target->name.victim);
    if (target->target->kind == TARGET_CGROUP)
        target->below = map_get_named(&pass->below, target->name.victim);
    else if (target->name.is_total && pass->accounts->levels->filtered)
        return false;
    return target->victim || target->below;
}

static int bin_of(const WaitLevels *levels, const WaitAccount *account, int64_t time_ns)
{
    TimeRange range = account->range;
    if (time_ns < account->before_ns || time_ns >= range.until_ns)
        return -1;
    if (time_ns < range.since_ns)
        return (int)((time_ns - account->before_ns) * BINS_BEFORE / (range.since_ns - account->before_ns));
    if (time_ns < levels->range.since_ns || time_ns >= levels->range.until_ns)
        return -1;
    if (account->number != 0 && account->victim->episodes[wait_levels_step(levels, time_ns)] != account->number)
        return -1;
    double part = (double)(time_ns - range.since_ns) / (double)(range.until_ns - range.since_ns);
    return MIN(BINS_BEFORE + (int)(part * (BINS - BINS_BEFORE)), BINS - 1);
}

/* A wait is booked when it ends. For one that lasted many intervals, only the pressure tells when it began. */
static void note_stall(WaitAccount *account, TimeRange frame)
{
    const WaitVictim *victim = account->victim;
    double seconds = (double)(frame.until_ns - frame.since_ns) / NS_PER_S;
    bool stalled = victim->stall_seconds - victim->wait_seconds >= STALLED_SHARE * seconds;
    if (account->bin >= 0 && account->bin < BINS_BEFORE)
        account->stalled_since_ns = stalled ? account->stalled_since_ns ?: frame.since_ns : 0;
}

static int take_frame(void *context, const Frame *frame, Error *error)
{
    AccountPass *pass = context;
    WaitAccounts *accounts = pass->accounts;
    bool has_own_time = layout_find_column(frame->layout, value_infos[VALUE_CPU_OWN].name) >= 0;
    size_t holders = 0;
    ARRAY_FOREACH (item, accounts->list) {
        WaitAccount *account = *item;
        note_stall(account, pass->frame);
        account->bin = bin_of(accounts->levels, account, frame_midpoint(frame));
        if (account->bin >= 0) {
            account->bin_seconds[account->bin] += (double)frame->length_ns / NS_PER_S;
            account->has_own_time = has_own_time;
        }
        holders += account->holders.list.count;
    }
    ARRAY_FOREACH (account, accounts->list)
        (*account)->victim->stall_seconds = (*account)->victim->wait_seconds = 0;
    pass->frame = (TimeRange){frame->wall_ns - frame->length_ns, frame->wall_ns};
    size_t each = sizeof(WaitAccount) + accounts->levels->steps.count * sizeof(uint16_t);
    return memory_charge_set(&accounts->charge, accounts->list.count * each + holders * BYTES_PER_HOLDER, error);
}

static void add_throttling(WaitAccount *account, const Target *cgroup, double seconds)
{
    if (account->bin < BINS_BEFORE)
        return;
    ThrottlingQuota *quota = NULL;
    ARRAY_FOREACH (known, account->quotas)
        quota = text_equal(known->path, cgroup->name) ? known : quota;
    if (!quota && account->quotas.count == MAX_HOLDERS_OF_EPISODE)
        return;
    if (!quota)
        quota = ARRAY_PUSH(account->quotas, (ThrottlingQuota){xstrdup(cgroup->name), .label = xstrdup(cgroup->label)});
    quota->seconds += seconds;
}

static void add_total(WaitAccount *account, ValueId value, const Sample *sample)
{
    double seconds = sample_seconds(sample, value);
    if (value == VALUE_CPU_WAIT)
        account->bin_waits[account->bin] += seconds;
    if (account->bin < BINS_BEFORE)
        return;
    account->partial |= sample->quality != QUALITY_EXACT;
    if (value == VALUE_CPU_WAIT)
        account->waited_seconds += seconds;
    else
        account->cause_seconds[value - value_of_wait_cause(0)] += seconds;
}

/* Seen from a cgroup, one of its descendants that waits behind another waits behind its own threads. */
static void add_holder(const WaitAccounts *accounts, WaitAccount *account, const WaitTarget *target, double seconds)
{
    WaitCause cause = target->name.cause;
    if (cause == WAIT_CGROUP && accounts->levels->filtered &&
        find_victim(accounts, target->name.holder) == account->victim) {
        cause = WAIT_SELF;
        account->cause_seconds[WAIT_CGROUP] -= account->bin >= BINS_BEFORE ? seconds : 0;
        account->cause_seconds[WAIT_SELF] += account->bin >= BINS_BEFORE ? seconds : 0;
    }
    wait_holders_add(&account->holders, target, cause, account->bin, seconds, account->bin_seconds);
}

static void add_to_account(const WaitAccounts *accounts, WaitAccount *account, const WaitTarget *target, ValueId value,
                           const Sample *sample)
{
    bool of_cgroup = target->target->kind == TARGET_CGROUP;
    bool is_own = text_equal(target->name.victim, account->victim->series->path);
    bool is_wait = value >= VALUE_CPU_WAIT && value <= VALUE_CPU_WAIT_UNATTRIBUTED;
    if (!of_cgroup && !target->name.is_total)
        add_holder(accounts, account, target, sample_seconds(sample, value));
    else if (is_wait && is_own && of_cgroup == accounts->levels->filtered)
        add_total(account, value, sample);
    else if (value == VALUE_CPU_OWN)
        account->bin_runs[account->bin] += sample_seconds(sample, value);
    else if (value == VALUE_CPU_THROTTLED_OWN && !is_own)
        add_throttling(account, target->target, sample_seconds(sample, value));
    else if (value == CPUS_USED && account->bin >= BINS_BEFORE)
        account->cpus.words[(sample->column - COLUMN_CPUS_USED) % LENGTH_OF(account->cpus.words)] |= sample->value;
}

static void take_sample(void *context, const WaitTarget *target, ValueId value, const Sample *sample)
{
    const AccountPass *pass = context;
    const WaitVictims *below = target->below;
    for (size_t i = 0; below && value == VALUE_CPU_THROTTLED_OWN && i < below->count; i++)
        ARRAY_FOREACH (account, below->items[i]->accounts)
            add_throttling(*account, target->target, sample_seconds(sample, value));

    WaitVictim *victim = target->victim;
    if (!victim)
        return;
    if (below && text_equal(target->name.victim, victim->series->path)) {
        victim->stall_seconds += value == VALUE_PSI_CPU_SOME ? sample_seconds(sample, value) : 0;
        victim->wait_seconds += value == VALUE_CPU_WAIT ? sample_seconds(sample, value) : 0;
    }
    ARRAY_FOREACH (account, victim->accounts)
        if ((*account)->bin >= 0)
            add_to_account(pass->accounts, *account, target, value, sample);
}

int wait_accounts_read(History *history, const WaitLevels *levels, WaitAccounts *ret, Error *error)
{
    static const ValueId values[] = {
        VALUE_CPU_WAIT,          VALUE_CPU_WAIT_NEIGHBOURS, VALUE_CPU_WAIT_SELF, VALUE_CPU_WAIT_QUOTA,
        VALUE_CPU_WAIT_KERNEL,   VALUE_CPU_WAIT_STEAL,      VALUE_CPU_OWN,       VALUE_CPU_WAIT_UNATTRIBUTED,
        VALUE_CPU_THROTTLED_OWN, VALUE_PSI_CPU_SOME,
    };
    *ret = (WaitAccounts){.levels = levels};
    open_accounts(ret);
    if (ret->list.count == 0)
        return 0;
    SCOPED(account_pass_done) AccountPass pass = {.accounts = ret};
    MAP_FOREACH (entry, &ret->victims)
        index_ancestors(&pass, entry->value);
    TimeRange range = TIME_RANGE_NONE;
    ARRAY_FOREACH (account, ret->list)
        range = time_range_join(range, (TimeRange){(*account)->before_ns, (*account)->range.until_ns});
    /* A scan takes single intervals for a minute that it cuts. So it is cut where the first pass was, and both passes
     * read the same frames. */
    int64_t cut_ns = MAX(range.since_ns, levels->range.since_ns);
    WaitReader reader = {.range = {range.since_ns, cut_ns},
                         .rollups = step_takes_rollups(levels->step_ns),
                         .kinds = KIND_BIT(TARGET_CGROUP) | KIND_BIT(TARGET_WAIT),
                         .values = values,
                         .value_count = LENGTH_OF(values),
                         .wants = wants,
                         .frame = take_frame,
                         .sample = take_sample,
                         .context = &pass};
    int r = range.since_ns < cut_ns ? wait_reader_run(&reader, history, error) : 0;
    reader.range = (TimeRange){cut_ns, MIN(range.until_ns, levels->range.until_ns)};
    return r ?: wait_reader_run(&reader, history, error);
}

void wait_accounts_done(WaitAccounts *accounts)
{
    ARRAY_FOREACH (account, accounts->list) {
        wait_holders_done(&(*account)->holders);
        ARRAY_FOREACH (quota, (*account)->quotas) {
            free(quota->path);
            free(quota->label);
        }
        free((*account)->quotas.items);
        free(*account);
    }
    MAP_FOREACH (entry, &accounts->victims) {
        WaitVictim *victim = entry->value;
        free(victim->episodes);
        free(victim->accounts.items);
        free(victim);
    }
    map_done(&accounts->victims);
    free(accounts->list.items);
    memory_charge_done(&accounts->charge);
}
