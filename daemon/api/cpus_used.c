/* io.pmud.CpusUsed. */
#include "api/reply_writer.h"
#include "api/session_choice.h"
#include "lib/budget.h"
#include "query/inspection.h"

/* With its path, its place in the map and its member of the reply. */
#define BYTES_PER_CGROUP (sizeof(CpuSet) + 512)

typedef struct {
    CpuSet cpus;
    Strings disks;
    char path[];
} CgroupCpus;

typedef struct {
    Call *call;
    const char *session;
    const Grouping *grouping;
    NoteList *notes; /* They go with the last reply. */
    int64_t time_ns; /* The end of the step that is open. */
    Map usages;      /* By path. */
    MemoryCharge charge;
    bool partial; /* Some frames of the step are lost. */
    TimeRange last_lost;
} CpusUsedScan;

static int send_step(CpusUsedScan *scan, bool continues, Error *error)
{
    json_t *lists = json_object();
    SCOPED(json_decref) json_t *disks = json_object();
    MAP_FOREACH (entry, &scan->usages) {
        SCOPED(free) CgroupCpus *usage = entry->value;
        SCOPED(free) char *list = cpuset_format(&usage->cpus);
        if (*list)
            json_object_set_new(lists, usage->path, json_string(list));
        if (usage->disks.count > 0)
            json_object_set_new(disks, usage->path, json_from_strings(&usage->disks));
        strings_done(&usage->disks);
    }
    map_done(&scan->usages);
    SCOPED(json_decref)
    json_t *reply =
        json_pack("{ss sI so}", "session", scan->session, "time_ns", (json_int_t)scan->time_ns, "cpus", lists);
    if (json_object_size(disks) > 0)
        json_object_set(reply, "disks", disks);
    if (scan->partial)
        json_object_set_new(reply, "partial", json_true());
    if (!continues && scan->notes->count > 0)
        note_put_in_reply(scan->notes, reply);
    SCOPED(free) char *text = json_dumps(reply, JSON_COMPACT);
    int r = -ENOMEM;
    if (text)
        r = call_reply_text(scan->call, text, strlen(text), continues);
    if (r < 0)
        return error_set(error, r, "the caller has gone");
    return 0;
}

static void cpus_used_scan_done(CpusUsedScan *scan)
{
    MAP_FOREACH (entry, &scan->usages) {
        SCOPED(free) CgroupCpus *usage = entry->value;
        strings_done(&usage->disks);
    }
    map_done(&scan->usages);
    memory_charge_done(&scan->charge);
}

DEFINE_SCOPED_VALUE(CpusUsedScan, cpus_used_scan_done)

static CgroupCpus *find_or_add_usage(CpusUsedScan *scan, const char *path)
{
    CgroupCpus *usage = map_get_named(&scan->usages, path);
    if (usage)
        return usage;
    usage = xcalloc(1, sizeof(*usage) + strlen(path) + 1);
    strcpy(usage->path, path);
    map_put_named(&scan->usages, usage->path, usage);
    return usage;
}

static void add_disks(CgroupCpus *usage, const Layout *layout, uint64_t bits)
{
    const json_t *names = json_object_get(layout->machine, "disks");
    for (; bits; bits &= bits - 1) {
        int bit = __builtin_ctzll(bits);
        const char *name = bit < MAX_NAMED_DISKS ? json_string_value(json_array_get(names, bit)) : NULL;
        if (!strings_contain(&usage->disks, name ?: "(other)"))
            strings_add(&usage->disks, name ?: "(other)");
    }
}

static void add_samples(CpusUsedScan *scan, const Frame *frame)
{
    /* Samples and the roster are both in the order of the targets' ids. */
    Target *const *target = frame->roster->targets, *const *end = target + frame->roster->count;
    ARRAY_FOREACH (sample, frame->samples) {
        while (target < end && (*target)->id < sample->target)
            target++;
        if (sample->column < COLUMN_CPUS_USED || target == end || (*target)->id != sample->target ||
            !grouping_wants(scan->grouping, *target))
            continue;
        CgroupCpus *usage = find_or_add_usage(scan, (*target)->name);
        if (sample->column == COLUMN_DISKS_USED)
            add_disks(usage, frame->layout, sample->value);
        else
            usage->cpus.words[sample->column - COLUMN_CPUS_USED] |= sample->value;
    }
}

static int take_frame(void *context, const Frame *frame, Error *error)
{
    CpusUsedScan *scan = context;
    int64_t step_ns = scan->grouping->selection->step_ns, time_ns = frame->wall_ns;
    if (step_ns != STEP_EACH_FRAME && step_ns != STEP_ALL)
        time_ns = step_end(frame_midpoint(frame), step_ns);
    if (step_ns != STEP_ALL && time_ns != scan->time_ns) {
        int r = 0;
        if (scan->usages.count > 0)
            r = send_step(scan, /* continues */ true, error);
        if (r < 0)
            return r;
        scan->partial = false;
    }
    scan->time_ns = time_ns;
    scan->partial |= step_overlaps(time_ns, step_ns, scan->last_lost);
    add_samples(scan, frame);
    return memory_charge_set(&scan->charge, scan->usages.count * BYTES_PER_CGROUP, error);
}

static void take_lost(void *context, TimeRange range)
{
    CpusUsedScan *scan = context;
    scan->last_lost = range;
    scan->partial |= step_overlaps(scan->time_ns, scan->grouping->selection->step_ns, range);
}

static int read_steps(Call *call, const SessionRecord *session, const Selection *selection, Error *error)
{
    SCOPED(note_list_done) NoteList notes = {0};
    ReplyWriter reply_writer = reply_writer_for(call);
    History history = {.store = call->daemon->store, .session = session->id, .reply_writer = &reply_writer};
    SCOPED(grouping_done) Grouping grouping = grouping_begin(selection);
    int r = history_begin(&history, selection, &notes, error);
    if (r == 0)
        r = inspect_session(&history, &grouping, INSPECT_TO_ANSWER, error);
    if (r < 0)
        return r;
    /* A cgroup that the session does not have ran on no CPU, which is no error. */
    SCOPED(note_list_done) NoteList unmatched = {0};
    Error ignored;
    grouping_decide(&grouping, &unmatched, &ignored);

    SCOPED(cpus_used_scan_done)
    CpusUsedScan scan = {
        .call = call, .session = session->name, .grouping = &grouping, .notes = &notes, .last_lost = TIME_RANGE_NONE};
    FrameReader reader = {
        .grouping = &grouping, .step_ns = selection->step_ns, .frame = take_frame, .lost = take_lost, .context = &scan};
    r = history_read(&history, &reader, error);
    if (r < 0)
        return r;
    history_note_damage(&history, &notes);
    return send_step(&scan, /* continues */ false, error);
}

static int run_cpus_used(Call *call, Error *error)
{
    SCOPED(selection_done) Selection selection = {0};
    SCOPED(session_record_done) SessionRecord session = {0};
    int r = call_select_by_cgroup(call, &selection, &session, error);
    if (r < 0)
        return r;
    if (!call->more && selection.step_ns != STEP_ALL)
        return error_set(error, ERROR_USAGE, "this method replies for each step; call it with 'more', or step 'all'");
    return read_steps(call, &session, &selection, error);
}

static const Method cpus_used_method = {
    .name = "io.pmud.CpusUsed", .needs_store = true, .effort = EFFORT_ANSWER, .run = run_cpus_used};
REGISTER_METHOD(cpus_used_method);
