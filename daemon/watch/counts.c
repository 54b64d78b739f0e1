#include "watch/counts.h"

#include "lib/clock.h"
#include "lib/log.h"

/* For one reader's interval: on all CPUs together, though at least so many on each. */
#define MAX_PENDING_PROCESSES 32768
#define MIN_PENDING_PER_CPU 1024

/* A counter that one CPU's hook reads. Sessions share identical groups, so equal descriptors are equal counters. */
typedef struct {
    int fd;
    bool with_times, occasional;
    size_t word; /* Among a slot's counter words. */
    unsigned users;
} SharedCounter;

typedef struct {
    ARRAY(SharedCounter) counters;
    unsigned readers, process_readers;
    HookLayout layout; /* That of the table which the hook is filling. */
    int64_t flushed_ns;
} SharedCpu;

typedef struct {
    size_t counter_word, row_word;
} WordCopy;

typedef struct {
    bool counting;
    ARRAY(HookCounter) counters;
    ARRAY(WordCopy) copies;
    Map row_ends; /* From a cgroup's id to the number of its row plus 1. */
} ReaderCpu;

struct CountReader {
    SharedCounts *shared;
    size_t row_words;
    bool wants_processes, muted;
    ReaderCpu *cpus;
    HookCounts counts;
    HookTotals totals; /* At the last reading. */
};

struct SharedCounts {
    Hook *hook;
    const CgroupTree *tree;
    void (*update_tree)(void *context);
    void *context;
    unsigned cpu_count;
    SharedCpu *cpus;
    ARRAY(CountReader *) readers;
};

static void cpu_rows_done(CpuRows *rows)
{
    cgroup_list_done(&rows->cgroups);
    free(rows->words.items);
    process_rows_done(&rows->processes);
    *rows = (CpuRows){0};
}

void hook_counts_done(HookCounts *counts)
{
    ARRAY_FOREACH (rows, counts->cpus)
        cpu_rows_done(rows);
    free(counts->cpus.items);
    wait_rows_done(&counts->waits);
    ARRAY_FOREACH (kill, counts->oom_kills)
        cgroup_unref(kill->cgroup);
    free(counts->oom_kills.items);
}

static HookCounts empty_counts(const SharedCounts *shared)
{
    HookCounts counts = {0};
    counts.cpus.items = xcalloc(shared->cpu_count, sizeof(CpuRows));
    counts.cpus.count = counts.cpus.capacity = shared->cpu_count;
    return counts;
}

SharedCounts *shared_counts_new(Hook *hook, unsigned cpus, const CgroupTree *tree, void (*update_tree)(void *context),
                                void *context)
{
    SharedCounts *shared = xcalloc(1, sizeof(*shared));
    *shared = (SharedCounts){.hook = hook, .tree = tree, .update_tree = update_tree, .context = context};
    shared->cpu_count = cpus;
    shared->cpus = xcalloc(cpus, sizeof(SharedCpu));
    return shared;
}

void shared_counts_free(SharedCounts *shared)
{
    if (!shared)
        return;
    assert(shared->readers.count == 0);
    for (unsigned cpu = 0; cpu < shared->cpu_count; cpu++)
        free(shared->cpus[cpu].counters.items);
    free(shared->cpus);
    free(shared->readers.items);
    free(shared);
}

static uint64_t *row_of(CountReader *reader, int cpu, Cgroup *cgroup)
{
    CpuRows *rows = &reader->counts.cpus.items[cpu];
    uintptr_t end = (uintptr_t)map_get(&reader->cpus[cpu].row_ends, cgroup->id);
    if (end == 0) {
        ARRAY_PUSH(rows->cgroups, cgroup_ref(cgroup));
        end = rows->cgroups.count;
        map_put(&reader->cpus[cpu].row_ends, cgroup->id, (void *)end);
        ARRAY_RESERVE(rows->words, end * reader->row_words);
        memset(rows->words.items + rows->words.count, 0, reader->row_words * sizeof(uint64_t));
        rows->words.count += reader->row_words;
    }
    return rows->words.items + (end - 1) * reader->row_words;
}

static Cgroup *cgroup_for(const SharedCounts *shared, uint64_t id)
{
    Cgroup *cgroup = map_get(&shared->tree->by_id, id);
    /* Under a mount of only a part of the tree, the rest is none of its root's business. */
    return cgroup || !cgroup_is_machine_root(shared->tree->root) ? cgroup : shared->tree->root;
}

void shared_counts_add_woken(SharedCounts *shared, int cpu, uint64_t cgroup_id)
{
    Cgroup *cgroup = cgroup_for(shared, cgroup_id);
    ARRAY_FOREACH (reader, shared->readers)
        if (cgroup && (*reader)->cpus[cpu].counting)
            row_of(*reader, cpu, cgroup);
}

void shared_counts_add_oom_kill(SharedCounts *shared, const HookNotice *notice)
{
    OomKill kill = {.cgroup = cgroup_for(shared, notice->cgroup),
                    .pid = notice->pid,
                    .uid = notice->uid,
                    .wall_ns = clock_ns(CLOCK_REALTIME),
                    .monotonic_ns = clock_ns(CLOCK_MONOTONIC)};
    if (!kill.cgroup)
        return;
    memcpy(kill.name, notice->name, HOOK_NAME_BYTES);
    ARRAY_FOREACH (reader, shared->readers) {
        cgroup_ref(kill.cgroup);
        ARRAY_PUSH((*reader)->counts.oom_kills, kill);
    }
}

static void add_counts(const ReaderCpu *cpu, const HookSlot *slot, uint64_t *row)
{
    row[ROW_RUN_NS] += slot->run_ns;
    row[ROW_WAIT_NS] += slot->wait_ns;
    row[ROW_SWITCHES] += slot->switches;
    row[ROW_EXECS] += slot->execs;
    row[ROW_FORKS] += slot->forks;
    const __u64 *counters = (const __u64 *)(slot + 1);
    ARRAY_FOREACH (copy, cpu->copies)
        row[copy->row_word] += counters[copy->counter_word];
}

static void add_slot(SharedCounts *shared, int cpu, const HookSlot *slot)
{
    Cgroup *cgroup = slot->owner.cgroup == HOOK_NOBODY ? NULL : cgroup_for(shared, slot->owner.cgroup);
    assert(shared->cpu_count > 0);
    size_t max_rows = MAX(MAX_PENDING_PROCESSES / shared->cpu_count, MIN_PENDING_PER_CPU);
    bool only_woke = slot->run_ns == 0 && slot->wait_ns == 0 && slot->owner.pid == 0;
    ARRAY_FOREACH (item, shared->readers) {
        CountReader *reader = *item;
        if (!reader->cpus[cpu].counting)
            continue;
        CpuRows *rows = &reader->counts.cpus.items[cpu];
        rows->switches += slot->switches;
        if (slot->owner.cgroup == HOOK_NOBODY)
            rows->waited_ns += slot->wait_ns;
        if (!cgroup)
            continue;
        wait_rows_add_total(&reader->counts.waits, cgroup, slot->wait_ns);
        add_counts(&reader->cpus[cpu], slot, row_of(reader, cpu, cgroup));
        if (reader->wants_processes && !only_woke)
            add_counts(&reader->cpus[cpu], slot,
                       process_rows_add(&rows->processes, cgroup, slot, reader->row_words, max_rows));
    }
}

static void add_wait(SharedCounts *shared, int cpu, const HookWait *wait)
{
    Cgroup *victim = cgroup_for(shared, wait->victim);
    Cgroup *holder = wait->holder.kind == HOOK_WAIT_TASK ? cgroup_for(shared, wait->holder.cgroup) : NULL;
    ARRAY_FOREACH (reader, shared->readers)
        if (victim && (*reader)->cpus[cpu].counting)
            wait_rows_add(&(*reader)->counts.waits, victim, holder, wait);
}

/* Gives the readers the tables that a flush handed over. */
static void read_table(SharedCounts *shared, int cpu, int result)
{
    for (int i = 0; i < (result & HOOK_RESULT_SLOTS); i++) {
        const HookSlot *slot = hook_slot(shared->hook, cpu, result, &shared->cpus[cpu].layout, i);
        if (slot)
            add_slot(shared, cpu, slot);
        else
            result |= HOOK_RESULT_READ_FAILED;
    }
    for (int i = 0; i < (result & HOOK_RESULT_WAITS) >> HOOK_RESULT_WAITS_SHIFT; i++) {
        const HookWait *wait = hook_wait(shared->hook, cpu, result, i);
        if (wait)
            add_wait(shared, cpu, wait);
        else
            result |= HOOK_RESULT_READ_FAILED;
    }
    ARRAY_FOREACH (reader, shared->readers) {
        if (!(*reader)->cpus[cpu].counting)
            continue;
        (*reader)->counts.overflowed |= (result & HOOK_RESULT_OVERFLOWED) != 0;
        (*reader)->counts.read_failed |= (result & HOOK_RESULT_READ_FAILED) != 0;
    }
}

/* Returns the CPUs that did not answer. */
static CpuSet flush_cpus(SharedCounts *shared, const CpuSet *cpus)
{
    CpuSet unread = {0};
    SCOPED(free) int *results = xcalloc(shared->cpu_count, sizeof(int));
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    CPUSET_FOREACH (cpu, cpus)
        results[cpu] = hook_flush(shared->hook, cpu, NULL);
    shared->update_tree(shared->context);
    CPUSET_FOREACH (cpu, cpus) {
        if (results[cpu] < 0) {
            cpuset_add(&unread, cpu);
            continue;
        }
        read_table(shared, cpu, results[cpu]);
        shared->cpus[cpu].flushed_ns = now_ns;
    }
    return unread;
}

void shared_counts_flush(SharedCounts *shared, const CpuSet *cpus)
{
    flush_cpus(shared, cpus);
}

int64_t shared_counts_flushed_ns(const SharedCounts *shared)
{
    int64_t oldest_ns = clock_ns(CLOCK_MONOTONIC);
    for (unsigned cpu = 0; shared && cpu < shared->cpu_count; cpu++)
        if (shared->cpus[cpu].readers > 0)
            oldest_ns = MIN(oldest_ns, shared->cpus[cpu].flushed_ns);
    return oldest_ns;
}

static size_t words_of(bool with_times)
{
    return with_times ? 3 : 1;
}

static void set_bit(__u64 *bitmap, size_t bit)
{
    bitmap[bit / 64] |= UINT64_C(1) << bit % 64;
}

static bool is_read(const SharedCounts *shared, int cpu, const SharedCounter *counter)
{
    ARRAY_FOREACH (reader, shared->readers)
        ARRAY_FOREACH (wanted, (*reader)->cpus[cpu].counters)
            if (wanted->fd == counter->fd && !(wanted->slow && (*reader)->muted))
                return true;
    return false;
}

/* Has the hook read the CPU's present counters. Returns the flush's result. */
static int apply_layout(SharedCounts *shared, int number)
{
    SharedCpu *cpu = &shared->cpus[number];
    HookLayout layout = {.counting = cpu->readers > 0 ? HOOK_COUNTS_CGROUPS : HOOK_COUNTS_NOTHING};
    if (cpu->process_readers > 0)
        layout.counting = HOOK_COUNTS_PROCESSES;
    ARRAY_FOREACH (counter, cpu->counters) {
        if (counter->users == 0)
            continue;
        layout.counter_words = MAX(layout.counter_words, counter->word + words_of(counter->with_times));
        if (!is_read(shared, number, counter))
            continue;
        set_bit(layout.counts, counter->word);
        if (counter->with_times)
            set_bit(layout.times, counter->word);
        if (counter->occasional && counter->word < 64)
            set_bit(&layout.occasional, counter->word);
    }
    hook_size_layout(shared->hook, &layout);
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    int result = hook_flush(shared->hook, number, &layout);
    if (result < 0)
        return result;
    shared->update_tree(shared->context);
    read_table(shared, number, result);
    cpu->layout = layout;
    cpu->flushed_ns = now_ns;
    log_debug("the hook on CPU %d has %u readers and %u counter words", number, cpu->readers, layout.counter_words);
    return result;
}

static SharedCounter *find_counter(const SharedCpu *cpu, const HookCounter *wanted)
{
    ARRAY_FOREACH (counter, cpu->counters)
        if (counter->fd == wanted->fd && counter->with_times == wanted->with_times)
            return counter;
    return NULL;
}

/* A counter keeps its words for as long as it has users, so the list is in their order and may have gaps. */
static int add_counter(SharedCounts *shared, int number, const HookCounter *wanted, Error *error)
{
    SharedCpu *cpu = &shared->cpus[number];
    size_t index = 0, word = 0, length = words_of(wanted->with_times);
    for (; index < cpu->counters.count && cpu->counters.items[index].word < word + length; index++)
        word = cpu->counters.items[index].word + words_of(cpu->counters.items[index].with_times);
    if (word + length > HOOK_MAX_COUNTER_WORDS)
        return error_set(error, ERROR_LIMIT,
                         "the program reads at most %zu counts and times, for all sessions together",
                         HOOK_MAX_COUNTER_WORDS);
    int r = hook_set_counter(shared->hook, number, word, wanted->fd);
    if (r < 0)
        return error_set(error, r, "BPF cannot read one of the events (%s)", strerror(-r));
    *ARRAY_OPEN_GAP(cpu->counters, index) =
        (SharedCounter){wanted->fd, wanted->with_times, wanted->occasional, word, .users = 0};
    return 0;
}

CountReader *count_reader_new(SharedCounts *shared, size_t row_words, bool wants_processes)
{
    CountReader *reader = xcalloc(1, sizeof(*reader));
    reader->shared = shared;
    reader->row_words = row_words;
    reader->wants_processes = wants_processes;
    reader->cpus = xcalloc(shared->cpu_count, sizeof(ReaderCpu));
    reader->counts = empty_counts(shared);
    reader->totals = hook_totals(shared->hook);
    ARRAY_PUSH(shared->readers, reader);
    return reader;
}

void count_reader_free(CountReader *reader)
{
    for (unsigned cpu = 0; cpu < reader->shared->cpu_count; cpu++)
        assert(!reader->cpus[cpu].counting);
    ARRAY_REMOVE(reader->shared->readers, reader);
    hook_counts_done(&reader->counts);
    free(reader->cpus);
    free(reader);
}

static void leave_cpu(CountReader *reader, int number)
{
    SharedCounts *shared = reader->shared;
    SharedCpu *cpu = &shared->cpus[number];
    ReaderCpu *own = &reader->cpus[number];
    ARRAY_FOREACH (counter, own->counters)
        find_counter(cpu, counter)->users--;
    cpu->readers--;
    cpu->process_readers -= reader->wants_processes;
    free(own->counters.items);
    free(own->copies.items);
    map_done(&own->row_ends);
    *own = (ReaderCpu){0};
    cpu_rows_done(&reader->counts.cpus.items[number]);

    /* If this fails, the hook goes on trying counters that are no longer there, and passes over them. */
    apply_layout(shared, number);
    for (size_t i = cpu->counters.count; i-- > 0;) {
        SharedCounter *counter = &cpu->counters.items[i];
        if (counter->users > 0)
            continue;
        hook_set_counter(shared->hook, number, counter->word, -1);
        ARRAY_REMOVE_AT(cpu->counters, counter);
    }
}

static int join_cpu(CountReader *reader, int number, const HookCounter *counters, size_t count, Error *error)
{
    SharedCpu *cpu = &reader->shared->cpus[number];
    ReaderCpu *own = &reader->cpus[number];
    cpu->readers++;
    cpu->process_readers += reader->wants_processes;
    for (const HookCounter *wanted = counters; wanted < counters + count; wanted++) {
        assert(wanted->row_word + words_of(wanted->with_times) <= reader->row_words);
        int r = find_counter(cpu, wanted) ? 0 : add_counter(reader->shared, number, wanted, error);
        if (r < 0)
            return r;
        SharedCounter *counter = find_counter(cpu, wanted);
        counter->users++;
        ARRAY_PUSH(own->counters, *wanted);
        for (size_t i = 0; i < words_of(wanted->with_times); i++)
            ARRAY_PUSH(own->copies, (WordCopy){counter->word + i, wanted->row_word + i});
    }
    int result = apply_layout(reader->shared, number);
    if (result < 0)
        return error_set(error, result == -ENXIO ? -ENODEV : result, "cannot run the program on CPU %d (%s)", number,
                         strerror(-result));
    if (result & HOOK_RESULT_NEW_READ_FAILED)
        return error_set(error, -EIO, "BPF cannot read one of the events on CPU %d", number);
    own->counting = true;
    return 0;
}

int count_reader_start_cpu(CountReader *reader, int cpu, const HookCounter *counters, size_t count, Error *error)
{
    assert(cpu >= 0 && (unsigned)cpu < reader->shared->cpu_count && !reader->cpus[cpu].counting);
    int r = join_cpu(reader, cpu, counters, count, error);
    if (r < 0)
        leave_cpu(reader, cpu);
    return r;
}

void count_reader_stop_cpu(CountReader *reader, int cpu)
{
    if (reader->cpus[cpu].counting)
        leave_cpu(reader, cpu);
}

bool count_reader_mute(CountReader *reader, bool muted)
{
    reader->muted = muted;
    bool applied = true;
    for (unsigned cpu = 0; cpu < reader->shared->cpu_count; cpu++) {
        int result = reader->cpus[cpu].counting ? apply_layout(reader->shared, cpu) : 0;
        applied &= result >= 0 && !(result & HOOK_RESULT_NEW_READ_FAILED);
    }
    return applied;
}

HookCounts count_reader_take(CountReader *reader)
{
    SharedCounts *shared = reader->shared;
    CpuSet cpus = {0};
    for (unsigned cpu = 0; cpu < shared->cpu_count; cpu++)
        if (reader->cpus[cpu].counting)
            cpuset_add(&cpus, cpu);
    reader->counts.unread = flush_cpus(shared, &cpus);
    CPUSET_FOREACH (cpu, &cpus)
        map_done(&reader->cpus[cpu].row_ends);

    HookTotals before = EXCHANGE(reader->totals, hook_totals(shared->hook));
    reader->counts.notices_lost = reader->totals.notices_lost != before.notices_lost;
    reader->counts.hotplug = reader->totals.hotplug_steps != before.hotplug_steps;
    return EXCHANGE(reader->counts, empty_counts(shared));
}
