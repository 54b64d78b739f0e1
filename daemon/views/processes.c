/* A process is in many frames, and only its last target says how it ended. So each is held from its first frame on, and
 * given out once the frames have passed its end. Some are never seen to end: they become another program, move, or are
 * idle by then. Of those, the ones that have been quiet for longest are given out when too many are held, and their
 * hashes are kept so that they are not listed again. */
#include "views/processes.h"

#include "lib/budget.h"
#include "lib/text.h"

#define MIN_HELD_FOR_SWEEP 8192
#define MAX_HELD 65536
#define ROWS_AT_ONCE 1024
/* Beside its texts, with its place in the list and the map. */
#define BYTES_PER_PROCESS (sizeof(HeldProcess) + sizeof(Target) + 192)
/* The kernel may still run a process for a moment after its end. */
#define END_MARGIN_NS NS_PER_MINUTE

typedef struct {
    Target *target;
    uint64_t hash;
    int64_t seen_ns;
    int64_t ended_ns; /* 0 if the target does not say. */
    size_t bytes;
} HeldProcess;

typedef struct {
    const ProcessSearch *search;
    ARRAY(HeldProcess *) held;
    Map by_hash;
    size_t bytes, next_sweep;
    HashSet given_early;
    MemoryCharge charge;
    json_t *rows;
} ProcessListing;

static void held_process_free(HeldProcess *process)
{
    target_unref(process->target);
    free(process);
}

static void process_listing_done(ProcessListing *listing)
{
    ARRAY_FOREACH (process, listing->held)
        held_process_free(*process);
    free(listing->held.items);
    map_done(&listing->by_hash);
    hash_set_done(&listing->given_early);
    memory_charge_done(&listing->charge);
    json_decref(listing->rows);
}

DEFINE_SCOPED_VALUE(ProcessListing, process_listing_done)

static void copy_details(json_t *details, json_t *row)
{
    static const struct {
        const char *name;
        json_type type;
    } members[] = {
        {"parent", JSON_INTEGER},     {"uid", JSON_INTEGER},      {"executable", JSON_STRING},
        {"started_ns", JSON_INTEGER}, {"ended_ns", JSON_INTEGER}, {"exit_status", JSON_INTEGER},
        {"signal", JSON_INTEGER},     {"oom_killed", JSON_TRUE},
    };
    for (size_t i = 0; i < LENGTH_OF(members); i++) {
        json_t *value = json_object_get(details, members[i].name);
        if (value && json_typeof(value) == members[i].type)
            json_object_set(row, members[i].name, value);
    }
}

static json_t *describe(const Target *target, const ReplyWriter *reader)
{
    SCOPED(task_name_done) TaskName name = task_name_of(target);
    json_t *row = json_pack("{so so so si}", "target", json_text(target->name), "cgroup", json_text(name.cgroup),
                            "command", json_text(name.command), "pid", name.pid);
    SCOPED(json_decref) json_t *details = json_loads(target->details ?: "{}", 0, NULL);
    copy_details(details, row);

    const char *command_line = json_get_string(details, "command_line");
    /* Where the owner is not known, it is root's. */
    uid_t owner = (uid_t)json_get_integer(details, "command_line_uid");
    if (command_line && reader->may_see && reader->may_see(reader->context, owner))
        json_object_set_new(row, "command_line", json_text(command_line));
    return row;
}

static int give_rows(ProcessListing *listing, Error *error)
{
    int r = listing->search->take(listing->search->context, listing->rows, error);
    json_array_clear(listing->rows);
    return r;
}

static int give(ProcessListing *listing, const HeldProcess *process, Error *error)
{
    json_array_append_new(listing->rows, describe(process->target, listing->search->history->reply_writer));
    return json_array_size(listing->rows) < ROWS_AT_ONCE ? 0 : give_rows(listing, error);
}

static int compare_times(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static int64_t median_seen_ns(const ProcessListing *listing)
{
    SCOPED(free) int64_t *times = xcalloc(listing->held.count, sizeof(int64_t));
    for (size_t i = 0; i < listing->held.count; i++)
        times[i] = listing->held.items[i]->seen_ns;
    qsort(times, listing->held.count, sizeof(int64_t), compare_times);
    return times[listing->held.count / 2];
}

/* Gives out those that are over by this time, and the quieter half if too many are held. */
static int sweep(ProcessListing *listing, int64_t now_ns, Error *error)
{
    int64_t quiet_ns = listing->held.count >= MAX_HELD ? median_seen_ns(listing) : INT64_MIN;
    size_t kept = 0;
    int r = 0;
    ARRAY_FOREACH (item, listing->held) {
        HeldProcess *process = *item;
        bool over = process->ended_ns != 0 && MAX(process->ended_ns, process->seen_ns) < now_ns - END_MARGIN_NS;
        if (r < 0 || (!over && process->seen_ns > quiet_ns)) {
            listing->held.items[kept++] = process;
            continue;
        }
        if (!over)
            hash_set_add(&listing->given_early, process->hash);
        r = give(listing, process, error);
        listing->bytes -= process->bytes;
        map_remove(&listing->by_hash, process->hash);
        held_process_free(process);
    }
    listing->held.count = kept;
    listing->next_sweep = MIN(kept + MIN_HELD_FOR_SWEEP, MAX_HELD);
    return r;
}

static int64_t end_of(const Target *target)
{
    if (!target->details || !strstr(target->details, "\"ended_ns\":"))
        return 0;
    SCOPED(json_decref) json_t *details = json_loads(target->details, 0, NULL);
    return json_get_integer(details, "ended_ns");
}

static bool is_wanted(const ProcessSearch *search, const Target *target)
{
    if (!grouping_wants(search->grouping, target) || (search->target && !text_equal(search->target, target->name)))
        return false;
    SCOPED(task_name_done) TaskName name = task_name_of(target);
    return name.pid != 0 && (!search->pids || map_get(search->pids, name.pid));
}

/* A target that is made anew, as when pmud restarts, may know less than the one before. */
static void update(ProcessListing *listing, HeldProcess *process, Target *target)
{
    int64_t ended_ns = end_of(target);
    size_t details_bytes = strlen(target->details ?: "");
    if (process->target && ended_ns == 0 && details_bytes < strlen(process->target->details ?: ""))
        return;
    target_unref(EXCHANGE(process->target, target_ref(target)));
    process->ended_ns = ended_ns;
    listing->bytes -= process->bytes;
    process->bytes = BYTES_PER_PROCESS + strlen(target->name) + strlen(target->label ?: "") + details_bytes;
    listing->bytes += process->bytes;
}

static void hold(ProcessListing *listing, Target *target, uint64_t boot, int64_t now_ns)
{
    uint64_t hash = (name_hash(target->name) ^ boot) + target->key;
    HeldProcess *process = map_get(&listing->by_hash, hash);
    if (!process) {
        if (hash_set_has(&listing->given_early, hash) || !is_wanted(listing->search, target))
            return;
        process = *ARRAY_PUSH(listing->held, xmemdup(&(HeldProcess){.hash = hash}, sizeof(HeldProcess)));
        map_put(&listing->by_hash, hash, process);
    }
    process->seen_ns = now_ns;
    if (process->target != target)
        update(listing, process, target);
}

static int take_frame(void *context, const Frame *frame, Error *error)
{
    ProcessListing *listing = context;
    uint64_t boot = name_hash(frame->layout->boot_id ?: "");
    for (size_t i = 0; i < frame->roster->count; i++)
        hold(listing, frame->roster->targets[i], boot, frame->wall_ns);
    int r = 0;
    if (listing->held.count >= listing->next_sweep)
        r = sweep(listing, frame->wall_ns - frame->length_ns, error);
    if (r < 0)
        return r;
    return memory_charge_set(&listing->charge, listing->bytes + hash_set_bytes(&listing->given_early), error);
}

/* The history keeps the times for the note. */
static void pass_lost(void *context, TimeRange range)
{
    (void)context, (void)range;
}

int processes_list(const ProcessSearch *search, Error *error)
{
    SCOPED(process_listing_done)
    ProcessListing listing = {.search = search, .next_sweep = MIN_HELD_FOR_SWEEP, .rows = json_array()};
    FrameReader reader = {.grouping = search->grouping,
                          .step_ns = STEP_EACH_FRAME,
                          .target_name = search->target,
                          .frame = take_frame,
                          .lost = pass_lost,
                          .context = &listing};
    int r = history_read(search->history, &reader, error);
    for (size_t i = 0; r == 0 && i < listing.held.count; i++)
        r = give(&listing, listing.held.items[i], error);
    if (r < 0 || json_array_size(listing.rows) == 0)
        return r;
    return give_rows(&listing, error);
}
