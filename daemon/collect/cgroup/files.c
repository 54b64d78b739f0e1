#include "collect/cgroup/files.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "collect/cgroup/file_values.h"
#include "lib/clock.h"

#define LONGEST_UNREAD_NS (5 * NS_PER_S)
#define SURVEY_PERIOD_NS (10 * NS_PER_S)
#define IDLE_SURVEYS_PER_SEARCH 6
/* Each costs the kernel a page. Past this many, a busy cgroup's files are opened for each read, as an idle one's are.
 */
#define MOST_KEPT_OPEN 4096

#define GAUGES VALUE_BIT(FILE_MEMORY_CURRENT)
#define NOT_OPENED INT_MIN

#define VALUES_FOREACH(value, set)                                                                                     \
    for (int rest_ = (set), value; (value = __builtin_ffs(rest_) - 1) >= 0; rest_ &= rest_ - 1)

typedef struct CgroupFiles CgroupFiles;

struct CgroupFiles {
    CountedCgroup *cgroup;
    TAILQ_ENTRY(CgroupFiles) by_age, by_survey;
    LIST_ENTRY(CgroupFiles) of_frame;
    int64_t read_ns;
    int fds[CGROUP_FILE_COUNT];
    uint64_t totals[FILE_VALUE_COUNT];     /* As last read. */
    uint64_t unreported[FILE_VALUE_COUNT]; /* Their growth since the last frame. */
    ValueSet present, claimed;
    ValueSet doubtful; /* Some of their growth is unknown. */
    ValueSet sampled;  /* Gauges that were read since the last frame. */
    ValueSet deferred; /* Gauges that are to be read with its counts, once. */
    uint8_t surveys_before_search;
    bool in_frame;
    bool moving; /* The last read found growth, so a stall may be going on. */
};

typedef TAILQ_HEAD(, CgroupFiles) FilesQueue;

/* Spreads one visit to each cgroup evenly over a period. */
typedef struct {
    int64_t period_ns, updated_ns;
    double owed;
} Pace;

struct FileReader {
    SourceContext *context;
    CountedSet *set;
    int columns[FILE_VALUE_COUNT];
    ValueSet wanted, pressure;

    size_t count;
    FilesQueue by_age, by_survey;        /* The one that has waited longest comes first. */
    LIST_HEAD(, CgroupFiles) next_frame; /* Those with something to report, or to read again. */
    Pace sweep, survey;
    ARRAY(uint64_t) changed; /* Cgroup ids. */

    size_t kept_open;
    int highest_kept_fd;
};

/* One cgroup's directory, opened only if a file has to be. */
typedef struct {
    FileReader *reader;
    CgroupFiles *files;
    int directory; /* NOT_OPENED, a descriptor or a negative errno. */
} Visit;

static void visit_done(Visit *visit)
{
    close_scoped(&visit->directory);
}
DEFINE_SCOPED_VALUE(Visit, visit_done)

static int visit_directory(Visit *visit)
{
    const CgroupMount *mount = visit->reader->set->mount;
    const CountedCgroup *cgroup = visit->files->cgroup;
    if (visit->directory == NOT_OPENED)
        visit->directory =
            cgroup->gone_ns ? -ENOENT : cgroup_open(mount->v2_root, cgroup->path, mount->unified ? cgroup->id : 0);
    return visit->directory;
}

/* A cgroup that is being removed loses this file, then its pressure files, and only then its directory. */
static bool has_gone(const Visit *visit)
{
    return visit->directory == -ENOENT ||
           (visit->directory >= 0 && faccessat(visit->directory, "cgroup.procs", F_OK, 0) < 0);
}

/* A descriptor or a negative errno. On a v1 tree it is the file of the cgroup of the same path, as systemd and the
 * container runtimes make one; that there is none does not mean that ours has gone. */
static int open_file(Visit *visit, CgroupFile file, int v1_root, bool *ret_absent)
{
    const CountedCgroup *cgroup = visit->files->cgroup;
    SCOPED(close) int v1_directory = v1_root >= 0 && !cgroup->gone_ns ? cgroup_open(v1_root, cgroup->path, 0) : -ENOENT;
    int directory = v1_root >= 0 ? v1_directory : visit_directory(visit);
    *ret_absent = v1_root >= 0 && directory == -ENOENT && !cgroup->gone_ns;
    if (directory < 0)
        return directory;
    const char *name = v1_root >= 0 ? cgroup_files[file].v1_name : cgroup_files[file].name;
    int fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    fd = fd < 0 ? -errno : fd;
    *ret_absent = fd == -ENOENT && !(cgroup_files[file].values & visit->reader->pressure && has_gone(visit));
    return fd;
}

static void close_file(FileReader *reader, CgroupFiles *files, CgroupFile file)
{
    if (files->fds[file] < 0)
        return;
    close(STEAL_FD(files->fds[file]));
    reader->kept_open--;
}

static void close_files(FileReader *reader, CgroupFiles *files)
{
    for (int file = 0; file < CGROUP_FILE_COUNT; file++)
        close_file(reader, files, file);
}

/* The set of values read, which is empty if the cgroup has no such file, or a negative errno. */
static int fetch(Visit *visit, CgroupFile file, bool keep_open, uint64_t *values)
{
    FileReader *reader = visit->reader;
    CgroupFiles *files = visit->files;
    int v1_root = reader->set->mount->v1_roots[cgroup_files[file].controller];
    if (files->fds[file] >= 0) {
        int got = cgroup_file_read(file, v1_root >= 0, files->fds[file], values);
        if (got >= 0)
            return got;
        close_file(reader, files, file);
    }
    bool absent;
    SCOPED(close) int fd = open_file(visit, file, v1_root, &absent);
    if (fd < 0)
        return absent ? 0 : fd;
    int got = cgroup_file_read(file, v1_root >= 0, fd, values);
    if (got > 0 && !(got & GAUGES) && keep_open && fd <= reader->highest_kept_fd &&
        reader->kept_open < MOST_KEPT_OPEN) {
        files->fds[file] = STEAL_FD(fd);
        reader->kept_open++;
    }
    return got;
}

static void add_to_frame(FileReader *reader, CgroupFiles *files)
{
    if (!EXCHANGE(files->in_frame, true))
        LIST_INSERT_HEAD(&reader->next_frame, files, of_frame);
}

static void take_total(const FileReader *reader, CgroupFiles *files, FileValue value, uint64_t total)
{
    ValueSet bit = VALUE_BIT(value);
    uint64_t previous = EXCHANGE(files->totals[value], total);
    bool has_baseline = files->present & bit || files->cgroup->born_in == reader->set->interval;
    if (bit & GAUGES) {
        files->sampled |= bit;
    } else if (!has_baseline || total < previous) {
        files->doubtful |= bit;
    } else if (total > previous) {
        files->unreported[value] += total - previous;
        files->moving = true;
    }
}

static void read_values(Visit *visit, ValueSet values, bool keep_open)
{
    FileReader *reader = visit->reader;
    CgroupFiles *files = visit->files;
    ValueSet present_before = files->present;
    /* The kernel does not measure it for the machine as a whole, and prints 0. */
    if (cgroup_is_machine_root(files->cgroup->node))
        values &= ~VALUE_BIT(FILE_PSI_CPU_FULL);

    for (int file = 0; file < CGROUP_FILE_COUNT; file++) {
        ValueSet asked = values & cgroup_files[file].values;
        if (!asked)
            continue;
        uint64_t totals[FILE_VALUE_COUNT];
        int got = fetch(visit, file, keep_open, totals);
        ValueSet found = got < 0 ? 0 : asked & got;
        VALUES_FOREACH (value, found)
            take_total(reader, files, value, totals[value]);
        files->doubtful |= asked & ~found & files->present & ~GAUGES;
        if (got >= 0)
            files->present = (files->present & ~asked) | found;
    }
    if (files->moving || files->doubtful || files->sampled)
        add_to_frame(reader, files);
    if (files->present != present_before)
        ARRAY_PUSH(reader->changed, files->cgroup->id);
}

/* `often`: it is likely to be read at the next tick too. */
static void read_counts(FileReader *reader, CgroupFiles *files, int64_t now_ns, bool often)
{
    bool busy = EXCHANGE(files->moving, false) || files->cgroup->usage;
    if (busy || !files->cgroup->gone_ns) {
        SCOPED(visit_done) Visit visit = {reader, files, NOT_OPENED};
        read_values(&visit, (files->present & ~GAUGES) | EXCHANGE(files->deferred, 0), /* keep_open */ often);
    }
    if (often)
        files->surveys_before_search = 0;
    files->read_ns = now_ns;
    TAILQ_REMOVE(&reader->by_age, files, by_age);
    TAILQ_INSERT_TAIL(&reader->by_age, files, by_age);
}

/* Reads the gauges, and looks for the files of controllers that were switched on later: seldom, if it is idle. */
static void survey(FileReader *reader, CgroupFiles *files)
{
    bool search = files->surveys_before_search-- == 0;
    if (search)
        files->surveys_before_search = IDLE_SURVEYS_PER_SEARCH - 1;
    ValueSet values = (files->present & GAUGES) | (search ? reader->wanted & ~files->present : 0);
    SCOPED(visit_done) Visit visit = {reader, files, NOT_OPENED};
    read_values(&visit, values, /* keep_open */ false);
    TAILQ_REMOVE(&reader->by_survey, files, by_survey);
    TAILQ_INSERT_TAIL(&reader->by_survey, files, by_survey);
}

FileReader *file_reader_new(SourceContext *context, CountedSet *set, bool sees_wakeups __attribute__((unused)))
{
    FileReader *reader = xcalloc(1, sizeof(*reader));
    reader->context = context;
    reader->set = set;
    for (int value = 0; value < FILE_VALUE_COUNT; value++) {
        int column = reader->columns[value] = layout_find_column(context->layout, file_values[value].name);
        if (value == FILE_CPU_OWN || column < 0 || context->layout->columns.items[column].unsupported ||
            set->mount->v2_root < 0)
            continue;
        reader->wanted |= VALUE_BIT(value);
        reader->pressure |= file_values[value].pressure ? VALUE_BIT(value) : 0;
    }
    TAILQ_INIT(&reader->by_age);
    TAILQ_INIT(&reader->by_survey);

    /* The sweep stays a little ahead of the age at which a tick would have to do the reading. */
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC), interval_ns = context->layout->interval_ns;
    if (2 * interval_ns < LONGEST_UNREAD_NS)
        reader->sweep = (Pace){.period_ns = (LONGEST_UNREAD_NS - interval_ns) * 19 / 20, .updated_ns = now_ns};
    reader->survey = (Pace){.period_ns = SURVEY_PERIOD_NS, .updated_ns = now_ns};

    /* A new descriptor gets the lowest free number, so this leaves half of them to counters and clients. */
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    reader->highest_kept_fd = MIN(limit.rlim_cur / 2, INT_MAX);
    return reader;
}

void file_reader_free(FileReader *reader)
{
    if (!reader)
        return;
    free(reader->changed.items);
    free(reader);
}

void file_reader_watch(FileReader *reader, CountedCgroup *cgroup)
{
    if (!reader->wanted)
        return;
    CgroupFiles *files = cgroup->files = xcalloc(1, sizeof(*files));
    files->cgroup = cgroup;
    files->surveys_before_search = cgroup->born_in ? 0 : reader->count % IDLE_SURVEYS_PER_SEARCH;
    files->read_ns = clock_ns(CLOCK_MONOTONIC);
    for (int file = 0; file < CGROUP_FILE_COUNT; file++)
        files->fds[file] = -1;
    TAILQ_INSERT_TAIL(&reader->by_age, files, by_age);
    TAILQ_INSERT_TAIL(&reader->by_survey, files, by_survey);
    reader->count++;

    SCOPED(visit_done) Visit visit = {reader, files, NOT_OPENED};
    read_values(&visit, reader->wanted, /* keep_open */ false);
    /* A cgroup that was made a moment ago is still empty, which says nothing of its interval. */
    if (cgroup->born_in == reader->set->interval)
        files->deferred = EXCHANGE(files->sampled, 0);
    if ((visit.directory < 0 || reader->pressure & ~files->present) && reader->set->mount->unified &&
        has_gone(&visit)) {
        /* It had pressure, as every cgroup has, but went before that could be read. */
        files->present = files->doubtful = reader->pressure;
        add_to_frame(reader, files);
    }
}

void file_reader_unwatch(FileReader *reader, CountedCgroup *cgroup)
{
    SCOPED(free) CgroupFiles *files = STEAL(cgroup->files);
    if (!files)
        return;
    close_files(reader, files);
    TAILQ_REMOVE(&reader->by_age, files, by_age);
    TAILQ_REMOVE(&reader->by_survey, files, by_survey);
    if (files->in_frame)
        LIST_REMOVE(files, of_frame);
    reader->count--;
}

void file_reader_claim_columns(FileReader *reader, CountedCgroup *cgroup, ColumnSet *columns)
{
    if (!cgroup->files)
        return;
    cgroup->files->claimed = cgroup->files->present;
    VALUES_FOREACH (value, cgroup->files->claimed)
        columns_add(columns, reader->columns[value]);
}

static void report(FileReader *reader, CgroupFiles *files)
{
    FrameBuilder *builder = reader->context->builder;
    ValueSet doubtful = EXCHANGE(files->doubtful, 0);
    VALUES_FOREACH (value, files->claimed & ~GAUGES) {
        uint64_t growth = EXCHANGE(files->unreported[value], 0);
        Tally tally = {
            .count = growth, .value = growth, .measured = growth > 0, .missing = doubtful & VALUE_BIT(value)};
        if (tally.measured || tally.missing)
            builder_add_tally(builder, files->cgroup->target, reader->columns[value], &tally);
    }
    /* The first interval only aligns the sources, and its frame is dropped. */
    if (reader->set->interval == 1)
        return;
    VALUES_FOREACH (value, EXCHANGE(files->sampled, 0) & files->claimed)
        builder_add_exact(builder, files->cgroup->target, reader->columns[value], files->totals[value]);
}

void file_reader_read(FileReader *reader, int64_t now_ns, bool everything)
{
    if (!reader->wanted)
        return;
    ARRAY_FOREACH (cgroup, reader->set->ran)
        if ((*cgroup)->files)
            add_to_frame(reader, (*cgroup)->files);
    for (CgroupFiles *files = LIST_FIRST(&reader->next_frame); files; files = LIST_NEXT(files, of_frame))
        if (files->moving || files->cgroup->usage)
            read_counts(reader, files, now_ns, /* often */ true);

    /* Those that would be unread for too long by the next tick. */
    int64_t oldest_ns = now_ns - (everything ? 0 : MAX(LONGEST_UNREAD_NS - reader->context->layout->interval_ns, 0));
    for (CgroupFiles *files; (files = TAILQ_FIRST(&reader->by_age)) && files->read_ns < oldest_ns;)
        read_counts(reader, files, now_ns, /* often */ everything);

    for (CgroupFiles *files = LIST_FIRST(&reader->next_frame), *next; files; files = next) {
        next = LIST_NEXT(files, of_frame);
        report(reader, files);
        files->in_frame = files->moving || files->sampled;
        if (!files->in_frame)
            LIST_REMOVE(files, of_frame);
    }
}

static void pace_advance(Pace *pace, size_t count, int64_t now_ns)
{
    if (pace->period_ns > 0)
        pace->owed = MIN(pace->owed + (double)count * (now_ns - pace->updated_ns) / pace->period_ns, count);
    pace->updated_ns = now_ns;
}

static bool pace_take(Pace *pace, int64_t deadline_ns)
{
    if (pace->owed < 1 || clock_ns(CLOCK_MONOTONIC) >= deadline_ns)
        return false;
    pace->owed--;
    return true;
}

void file_reader_sweep(FileReader *reader, int64_t deadline_ns, CountedList *changed)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    pace_advance(&reader->sweep, reader->count, now_ns);
    pace_advance(&reader->survey, reader->count, now_ns);
    while (pace_take(&reader->sweep, deadline_ns)) {
        CgroupFiles *files = TAILQ_FIRST(&reader->by_age);
        if (files->moving || now_ns - files->read_ns < reader->sweep.period_ns / 20)
            continue;
        read_counts(reader, files, now_ns, /* often */ false);
        close_files(reader, files);
    }
    while (pace_take(&reader->survey, deadline_ns))
        survey(reader, TAILQ_FIRST(&reader->by_survey));

    ARRAY_FOREACH (id, reader->changed) {
        CountedCgroup *cgroup = map_get(&reader->set->by_id, *id);
        if (cgroup && !cgroup->gone_ns && cgroup->files && cgroup->files->present != cgroup->files->claimed)
            ARRAY_PUSH(*changed, cgroup);
    }
    reader->changed.count = 0;
}
