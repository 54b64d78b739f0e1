#include "client/top/fetcher.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "client/display/column_facts.h"
#include "client/select.h"
#include "lib/duration.h"
#include "lib/log.h"
#include "lib/text.h"
#include "lib/thread.h"
#include "lib/timestamp.h"

/* A fetch that meets more targets than this is made again, for only the busiest of each step. */
#define MAX_UNCUT_TARGETS 30000
#define MAX_ROWS_WHEN_CUT 500
/* The daemon holds all rows of a step unless it is given a limit, so steps of over an hour always have one. */
#define MAX_ROWS_OF_LONG_STEP 5000
/* Processes have no rollups, so reading them takes time in proportion to the range. */
#define MAX_PROCESS_TREND_NS (30 * NS_PER_MINUTE)
#define MAX_NARROWED_DEPTH 16

/* What the lines above every view are about. */
static const TopView header_views[] = {VIEW_MACHINE, VIEW_DISKS, VIEW_INTERFACES};

/* How far back a view's sparklines go. The machine is one row, so it gets enough for a wide screen. */
static int64_t trend_span_ns(Focus focus)
{
    if (focus.view == VIEW_PROCESSES)
        return MIN(MAX(MAX_PROCESS_TREND_NS / focus.step_ns, 1), 60) * focus.step_ns;
    return (focus.view == VIEW_MACHINE ? 240 : 60) * MIN(focus.step_ns, 30 * NS_PER_DAY);
}

static bool is_on_show(const Fetcher *fetcher, TopView view)
{
    for (size_t i = 0; i < LENGTH_OF(header_views); i++)
        if (view == header_views[i])
            return true;
    return view == fetcher->focus.view;
}

static json_t *select_step(const Origin *origin, int64_t step_ns)
{
    return json_pack("{ss*}", "step", step_ns > origin->interval_ns ? duration_format(step_ns).text : NULL);
}

static void report_failure(Fetcher *fetcher, const Error *error)
{
    ASSERT_LOCKED(&fetcher->lock);
    if (!fetcher->closing && fetcher->failure.code == 0)
        fetcher->failure = *error;
}

static int take_live(void *context, const RecordBatch *batch, Error *error)
{
    (void)error;
    Fetcher *fetcher = context;
    LOCK_SCOPE(&fetcher->lock);
    for (TopView view = 0; batch->record_count > 0 && view < VIEW_COUNT; view++) {
        if (view_scopes[view] != batch->records->scope)
            continue;
        fetcher->last_ns = batch->records->time_ns;
        fetcher->received_ns = clock_ns(CLOCK_MONOTONIC);
        track_drop_after(&fetcher->recent[view], fetcher->last_ns); /* The clock may have been set back. */
        track_add(&fetcher->recent[view], batch, &fetcher->recent[VIEW_CGROUPS]);
        track_trim(&fetcher->recent[view]);
        if (fetcher->focus.at_ns == AT_LATEST && is_on_show(fetcher, view))
            eventfd_write(fetcher->wake_fd, 1);
    }
    return 0;
}

static int call_live(Fetcher *fetcher, Error *error)
{
    const Origin *origin = fetcher->origin;
    json_t *scopes = json_array();
    for (TopView view = 0; view < VIEW_COUNT; view++)
        if (origin->has_view[view])
            json_array_append_new(scopes, json_string(scope_names[view_scopes[view]]));
    json_t *parameters = json_pack("{so so* so so}", "session", json_text(origin->session), "spec",
                                   origin->session ? NULL : json_deep_copy(origin->spec), "select",
                                   select_step(origin, origin->step_ns), "scopes", scopes);
    return rows_stream(fetcher->follower.client, "Live", parameters, take_live, fetcher, error);
}

static void *follow(void *context)
{
    Fetcher *fetcher = context;
    Error error = {0};
    int r;
    int64_t received_ns;
    /* pmud drops a reader that is far behind, as top is after a long Ctrl-Z. */
    do {
        received_ns = fetcher->received_ns;
        r = call_live(fetcher, &error);
    } while (r == ERROR_LIMIT && fetcher->received_ns != received_ns);

    LOCK_SCOPE(&fetcher->lock);
    fetcher->following = false;
    if (r < 0)
        report_failure(fetcher, &error);
    eventfd_write(fetcher->wake_fd, 1);
    return NULL;
}

/* Whether the range was cut with another cgroup in mind. */
static bool is_for_other_cgroup(const Fetcher *fetcher, TopView view)
{
    const FetchedRange *past = &fetcher->past[view];
    return scope_is_in_cgroup(view_scopes[view]) && past->track.row_limit > 0 &&
           !text_equal(past->cgroup, fetcher->cgroup);
}

static bool is_missing(const Fetcher *fetcher, Focus focus)
{
    const FetchedRange *past = &fetcher->past[focus.view];
    if (!fetcher->origin->session || !fetcher->origin->has_view[focus.view])
        return false;
    if (focus.at_ns == AT_LATEST)
        return !fetcher->filled_in[focus.view];
    return past->step_ns != focus.step_ns || past->since_ns > focus.at_ns - trend_span_ns(focus) ||
           past->until_ns < MIN(focus.at_ns, fetcher->last_ns) || is_for_other_cgroup(fetcher, focus.view);
}

typedef struct {
    Focus focus;
    char *cgroup;
    int64_t last_ns;
    ProcessDetails details; /* If it has entries, the job is to fill them in. */
    WaitPage waits;         /* The same if it has a cgroup. */
} FetchJob;

static void fetch_job_done(FetchJob *job)
{
    free(job->cgroup);
    process_details_done(&job->details);
    wait_page_done(&job->waits);
}

DEFINE_SCOPED_VALUE(FetchJob, fetch_job_done)

/* The step on show, if it is of processes and their details have not been read. */
static const Step *step_lacking_details(Fetcher *fetcher)
{
    const Step *step = fetcher->focus.view == VIEW_PROCESSES ? fetcher_moment(fetcher, fetcher->focus).step : NULL;
    return step && !process_details_are_of(&fetcher->details, step) ? step : NULL;
}

/* First a page that was asked for, then the chosen view, then those of the header, then the details of processes. */
static bool find_job(Fetcher *fetcher, FetchJob *job)
{
    if (fetcher->waits.cgroup && !fetcher->waits.read) {
        job->waits = fetcher->waits;
        job->waits.cgroup = xstrdup(fetcher->waits.cgroup);
        return true;
    }
    job->focus = fetcher->focus;
    job->last_ns = fetcher->last_ns;
    for (size_t i = 0; i < LENGTH_OF(header_views) && !is_missing(fetcher, job->focus); i++)
        job->focus.view = header_views[i];
    if (is_missing(fetcher, job->focus)) {
        job->cgroup = xstrdup(fetcher->cgroup);
        return true;
    }
    const Step *step = step_lacking_details(fetcher);
    if (step)
        job->details = process_details_prepare(step, job->focus.step_ns);
    return step != NULL;
}

/* Returns false when it is time to end. */
static bool await_job(Fetcher *fetcher, FetchJob *job)
{
    LOCK_SCOPE(&fetcher->lock);
    while (!fetcher->closing && fetcher->failure.code == 0) {
        bool found = fetcher->focus.step_ns > 0 && find_job(fetcher, job);
        if (found)
            return true;
        pthread_cond_wait(&fetcher->focus_changed, &fetcher->lock);
    }
    return false;
}

typedef struct {
    Fetcher *fetcher;
    Track *track;
    size_t max_targets;
} Destination;

static int take_stored(void *context, const RecordBatch *batch, Error *error)
{
    const Destination *destination = context;
    LOCK_SCOPE(&destination->fetcher->lock);
    if (destination->track->subjects.count > destination->max_targets)
        return error_set(error, ERROR_LIMIT, "these steps have too many targets");
    const Fetcher *fetcher = destination->fetcher;
    const Track *recent = &fetcher->recent[VIEW_CGROUPS], *past = &fetcher->past[VIEW_CGROUPS].track;
    track_add(destination->track, batch, fetcher->focus.at_ns == AT_LATEST || past->steps.count == 0 ? recent : past);
    return 0;
}

static int take_earlier_memory(void *context, const RecordBatch *batch, Error *error)
{
    (void)error;
    const Destination *destination = context;
    LOCK_SCOPE(&destination->fetcher->lock);
    track_add_earlier_memory(destination->track, batch);
    return 0;
}

static int query_store(Destination *destination, json_t *select, FetchedRange *range, Error *error)
{
    const Fetcher *fetcher = destination->fetcher;
    SCOPED(note_list_done) NoteList notes = {0};
    int r = rows_query_noting(fetcher->reader.client, fetcher->origin->session, select, &notes, take_stored,
                              destination, error);
    ARRAY_FOREACH (note, notes) {
        if (note->code != NOTE_NO_MATCH && note->code != NOTE_NO_ROWS)
            log_warning("%s", note->text);
        if (note->code == NOTE_DAMAGED)
            strings_add_unique(&range->damage, "Note: %s.", note->text);
    }
    return r;
}

/* Globs for a cgroup and those below it. They may match more, since a glob cannot quote, and the path has escapes for
 * bytes that are not UTF-8. */
static json_t *subtree_patterns(const char *path)
{
    SCOPED(buffer_done) Buffer glob = {0};
    for (const char *c = path; *c; c++) {
        bool escape = text_after(c, "\\x") && strnlen(c, 4) == 4;
        buffer_add_char(&glob, escape || strchr("*?[", *c) ? '*' : *c);
        c += escape ? 3 : 0;
    }
    json_t *patterns = json_array();
    for (int depth = 0; depth <= MAX_NARROWED_DEPTH; depth++) {
        json_array_append_new(patterns, json_stringn(glob.items, glob.count));
        buffer_add(&glob, "/*");
    }
    return patterns;
}

/* Empties the range's own track. A track of recent steps keeps what it has, since the follower adds to it too. */
static void limit_rows(Fetcher *fetcher, FetchedRange *range, Track *track, json_t *select, int limit)
{
    /* Without a step, a query would rank the whole range and not each interval. */
    json_object_update_new(select, json_pack("{ss si ss*}", "step", duration_format(range->step_ns).text, "top", limit,
                                             "sort", fetcher->origin->work_column));
    if (range->cgroup && track == &range->track)
        json_object_set_new(select, "cgroups", subtree_patterns(range->cgroup));
    LOCK_SCOPE(&fetcher->lock);
    track_done(&range->track);
    track->row_limit = limit;
}

static int64_t memory_lifetime_ns(Fetcher *fetcher, const Track *track)
{
    LOCK_SCOPE(&fetcher->lock);
    return track->steps.count > 0 ? gauge_lifetime_ns(track->steps.items[track->steps.count - 1].rows.count) : 0;
}

/* With many cgroups or short steps, an idle one's memory was last read before the range. If this fails it is blank. */
static void fetch_earlier_memory(Fetcher *fetcher, Focus focus, const FetchedRange *range, Track *track)
{
    int64_t lifetime_ns = memory_lifetime_ns(fetcher, track);
    if (lifetime_ns <= trend_span_ns(focus))
        return;
    SCOPED(free)
    char *since = select_time_text(range->since_ns - lifetime_ns), *until = select_time_text(range->since_ns);
    SCOPED(json_decref)
    json_t *select = json_pack("{ss ss ss s[s]}", "since", since, "until", until, "step", "10s", "events",
                               column_with(TRAIT_CGROUP_MEMORY));
    select_set_scope(select, SCOPE_CGROUP);
    SCOPED(note_list_done) NoteList notes = {0};
    Error ignored;
    rows_query_noting(fetcher->reader.client, fetcher->origin->session, select, &notes, take_earlier_memory,
                      &(Destination){fetcher, track, SIZE_MAX}, &ignored);
}

static int fetch(Fetcher *fetcher, TopView view, FetchedRange *range, Track *track, Error *error)
{
    const Origin *origin = fetcher->origin;
    SCOPED(json_decref) json_t *select = select_step(origin, range->step_ns);
    select_set_scope(select, view_scopes[view]);
    json_object_set_new(select, "since", json_string(timestamp_format(MAX(range->since_ns, 0)).text));
    json_object_set_new(select, "until", json_string(timestamp_format(range->until_ns).text));
    if (!scope_infos[view_scopes[view]].runs_tasks)
        return query_store(&(Destination){fetcher, track, SIZE_MAX}, select, range, error);

    if (range->step_ns > NS_PER_HOUR)
        limit_rows(fetcher, range, track, select, MAX_ROWS_OF_LONG_STEP);
    int r = query_store(&(Destination){fetcher, track, MAX_UNCUT_TARGETS}, select, range, error);
    if (r != ERROR_LIMIT)
        return r;
    limit_rows(fetcher, range, track, select, MAX_ROWS_WHEN_CUT);
    return query_store(&(Destination){fetcher, track, SIZE_MAX}, select, range, error);
}

static void fetched_range_done(FetchedRange *fetched)
{
    track_done(&fetched->track);
    free(fetched->problem);
    strings_done(&fetched->damage);
}

/* Whole steps, with some to spare on both sides, so that most key presses need no query. */
static FetchedRange plan_fetch(Focus focus, int64_t last_ns)
{
    bool latest = focus.at_ns == AT_LATEST;
    int64_t at_ns = latest ? last_ns : focus.at_ns, aligned_ns = at_ns - at_ns % focus.step_ns;
    int64_t spare_ns = latest ? 0 : trend_span_ns(focus) / focus.step_ns / 2 * focus.step_ns;
    int64_t ahead_ns = latest || at_ns > aligned_ns ? focus.step_ns : 0;
    return (FetchedRange){.step_ns = focus.step_ns,
                          .since_ns = aligned_ns - trend_span_ns(focus) - spare_ns,
                          .until_ns = aligned_ns + MAX(spare_ns, ahead_ns)};
}

static void read_range(Fetcher *fetcher, const FetchJob *job)
{
    Focus focus = job->focus;
    bool latest = focus.at_ns == AT_LATEST;
    FetchedRange fetched = plan_fetch(focus, job->last_ns);
    fetched.cgroup = scope_is_in_cgroup(view_scopes[focus.view]) ? xstrdup(job->cgroup) : NULL;
    Track *track = latest ? &fetcher->recent[focus.view] : &fetched.track;
    Error error = {0};
    int r = fetch(fetcher, focus.view, &fetched, track, &error);
    if (r == 0 && focus.view == VIEW_CGROUPS)
        fetch_earlier_memory(fetcher, focus, &fetched, track);
    fetched.until_ns = MIN(fetched.until_ns, job->last_ns);
    fetched.problem = r < 0 ? xstrdup(error.message) : NULL;

    LOCK_SCOPE(&fetcher->lock);
    if (r == -ECONNRESET)
        report_failure(fetcher, &error);
    if (latest)
        fetcher->filled_in[focus.view] = true;
    else
        fetched = EXCHANGE(fetcher->past[focus.view], fetched);
    fetched_range_done(&fetched);
}

static void read_details(Fetcher *fetcher, ProcessDetails *details)
{
    if (fetcher->origin->session)
        process_details_query(details, fetcher->reader.client, fetcher->origin->session);
    else
        process_details_read_users(details);
    LOCK_SCOPE(&fetcher->lock);
    *details = EXCHANGE(fetcher->details, *details);
}

static void read_waits(Fetcher *fetcher, WaitPage *page)
{
    wait_page_read(page, fetcher->reader.client, fetcher->origin->session);
    LOCK_SCOPE(&fetcher->lock);
    const WaitPage *asked = &fetcher->waits;
    if (text_equal(asked->cgroup, page->cgroup) && asked->since_ns == page->since_ns &&
        asked->until_ns == page->until_ns)
        *page = EXCHANGE(fetcher->waits, *page);
}

static void *do_jobs(void *context)
{
    Fetcher *fetcher = context;
    for (;;) {
        SCOPED(fetch_job_done) FetchJob job = {0};
        bool found = await_job(fetcher, &job);
        if (!found)
            return NULL;
        if (job.waits.cgroup)
            read_waits(fetcher, &job.waits);
        else if (job.details.by_target.count > 0)
            read_details(fetcher, &job.details);
        else
            read_range(fetcher, &job);
        eventfd_write(fetcher->wake_fd, 1);
    }
}

static int start_worker(Fetcher *fetcher, FetchThread *worker, const char *name, void *(*work)(void *), Error *error)
{
    worker->client = client_new(fetcher->address, NULL, PRIVATE_NEVER);
    int socket = client_connect(worker->client, PRIVATE_NEVER, error);
    if (socket < 0)
        return socket;
    worker->socket = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (worker->socket < 0)
        return error_set(error, -errno, "cannot start a thread: %m");
    int r = thread_start(&worker->thread, name, work, fetcher);
    if (r < 0)
        return error_set(error, r, "cannot start a thread: %s", strerror(-r));
    worker->started = true;
    return 0;
}

static void end_worker(FetchThread *worker)
{
    if (worker->started) {
        shutdown(worker->socket, SHUT_RDWR);
        pthread_join(worker->thread, NULL);
    }
    close_scoped(&worker->socket);
    client_free(worker->client);
}

int fetcher_start(const Origin *origin, const char *address, Fetcher **ret, Error *error)
{
    SCOPED(fetcher_free) Fetcher *fetcher = xcalloc(1, sizeof(*fetcher));
    *fetcher = (Fetcher){.origin = origin,
                         .address = xstrdup(address),
                         .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                         .follower.socket = -1,
                         .reader.socket = -1,
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .focus_changed = PTHREAD_COND_INITIALIZER,
                         .focus.at_ns = AT_LATEST,
                         .last_ns = origin->last_ns,
                         .received_ns = clock_ns(CLOCK_MONOTONIC),
                         .following = origin->running};
    if (fetcher->wake_fd < 0)
        return error_set(error, -errno, "cannot make an eventfd: %m");
    int r = 0;
    if (origin->running)
        r = start_worker(fetcher, &fetcher->follower, "top-live", follow, error);
    if (r == 0 && (origin->session || origin->has_view[VIEW_PROCESSES]))
        r = start_worker(fetcher, &fetcher->reader, "top-store", do_jobs, error);
    if (r == 0)
        *ret = STEAL(fetcher);
    return r;
}

void fetcher_free(Fetcher *fetcher)
{
    pthread_mutex_lock(&fetcher->lock);
    fetcher->closing = true;
    pthread_cond_signal(&fetcher->focus_changed);
    pthread_mutex_unlock(&fetcher->lock);
    end_worker(&fetcher->follower);
    end_worker(&fetcher->reader);
    for (TopView view = 0; view < VIEW_COUNT; view++) {
        track_done(&fetcher->recent[view]);
        fetched_range_done(&fetcher->past[view]);
    }
    process_details_done(&fetcher->details);
    wait_page_done(&fetcher->waits);
    close_scoped(&fetcher->wake_fd);
    free(fetcher->cgroup);
    free(fetcher->address);
    free(fetcher);
}

void fetcher_focus(Fetcher *fetcher, Focus focus, const char *cgroup)
{
    ASSERT_LOCKED(&fetcher->lock);
    fetcher->focus = focus;
    free(EXCHANGE(fetcher->cgroup, xstrdup(cgroup)));
    pthread_cond_signal(&fetcher->focus_changed);
}

void fetcher_ask_waits(Fetcher *fetcher, WaitPage page)
{
    ASSERT_LOCKED(&fetcher->lock);
    wait_page_done(&fetcher->waits);
    fetcher->waits = page;
    pthread_cond_signal(&fetcher->focus_changed);
}

/* A session starts a moment before its first interval and ends after its last, so there it takes the nearest step. */
static const Step *find_step(const Fetcher *fetcher, const Track *track, Focus focus)
{
    size_t index = track_seek(track, focus.at_ns);
    /* A step in which nothing ran has no commands or processes, and its neighbours must not stand in for it. */
    bool sparse = scope_is_in_cgroup(track->scope);
    if (index == track->steps.count) {
        const Step *last = index > 0 && focus.at_ns >= fetcher->last_ns ? &track->steps.items[index - 1] : NULL;
        return last && sparse && fetcher->last_ns - last->time_ns > focus.step_ns * 3 / 2 ? NULL : last;
    }
    const Step *step = &track->steps.items[index];
    if (focus.at_ns <= fetcher->origin->first_ns + 1 && track != &fetcher->recent[focus.view])
        return step;
    int64_t length_ns = MAX(step->length_ns, focus.step_ns);
    return step->time_ns - focus.at_ns < (sparse ? length_ns : length_ns * 5 / 4 + 1) ? step : NULL;
}

Moment fetcher_moment(Fetcher *fetcher, Focus focus)
{
    ASSERT_LOCKED(&fetcher->lock);
    const FetchedRange *past = &fetcher->past[focus.view];
    if (focus.at_ns != AT_LATEST && past->step_ns == focus.step_ns && past->since_ns <= focus.at_ns &&
        MIN(focus.at_ns, fetcher->last_ns) <= past->until_ns && !is_for_other_cgroup(fetcher, focus.view))
        return (Moment){&past->track, find_step(fetcher, &past->track, focus), focus.step_ns, past->problem,
                        &past->damage};

    const Track *recent = &fetcher->recent[focus.view];
    const Step *step = focus.step_ns == fetcher->origin->step_ns ? find_step(fetcher, recent, focus) : NULL;
    bool coming = fetcher->origin->session && (focus.at_ns == AT_LATEST ? !fetcher->filled_in[focus.view] : !step);
    return coming ? (Moment){0} : (Moment){.track = recent, .step = step, .step_ns = focus.step_ns};
}
