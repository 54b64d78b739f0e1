#include "client/formats/trace_profile.h"

#include "client/profile/hints.h"
#include "lib/clock.h"
#include "lib/map.h"
#include "lib/text.h"

/* The threads' own ids stay free for the spans of a trace that this one is merged with. */
#define FIRST_TRACK_TID (2 * TRACE_OWN_PID)
#define USUAL_PERIOD_NS (10 * NS_PER_MS)

typedef struct {
    const char *label;
    int64_t start_ns;
} OpenSpan;

typedef struct {
    char *name;
    TraceTrack id;
    ARRAY(OpenSpan) open; /* Outermost first. */
    int64_t end_ns;
} ThreadTrack;

typedef struct {
    Profile profile;
    Strings labels; /* By frame. */
    Map tracks;
    TraceWriter *writer;
} ProfileTimeline;

static void profile_timeline_done(ProfileTimeline *timeline)
{
    MAP_FOREACH (entry, &timeline->tracks) {
        ThreadTrack *track = entry->value;
        free(track->name);
        free(track->open.items);
        free(track);
    }
    map_done(&timeline->tracks);
    strings_done(&timeline->labels);
    profile_done(&timeline->profile);
}
DEFINE_SCOPED_VALUE(ProfileTimeline, profile_timeline_done)

static ThreadTrack *find_track(ProfileTimeline *timeline, size_t thread_index, const char *topic)
{
    const ProfileThread *thread = &timeline->profile.threads.items[thread_index];
    SCOPED(free) char *name = xasprintf("%s %d: %s", thread->command, thread->tid, topic);
    ThreadTrack *track = map_get_named(&timeline->tracks, name);
    if (track)
        return track;
    TraceTrack id = {thread->pid, FIRST_TRACK_TID + (int)timeline->tracks.count};
    track = xmemdup(&(ThreadTrack){.name = STEAL(name), .id = id}, sizeof(ThreadTrack));
    map_put_named(&timeline->tracks, track->name, track);
    trace_name_thread(timeline->writer, id, track->name);
    return track;
}

static void close_spans(ProfileTimeline *timeline, ThreadTrack *track, size_t kept)
{
    for (size_t level = kept; level < track->open.count; level++) {
        const OpenSpan *span = &track->open.items[level];
        trace_span(timeline->writer, track->id, "sample", span->label, span->start_ns, track->end_ns - span->start_ns);
    }
    track->open.count = MIN(kept, track->open.count);
}

static void continue_span(ProfileTimeline *timeline, ThreadTrack *track, size_t level, const char *label,
                          int64_t start_ns)
{
    if (level < track->open.count && text_equal(track->open.items[level].label, label))
        return;
    close_spans(timeline, track, level);
    ARRAY_PUSH(track->open, (OpenSpan){label, start_ns});
}

/* The tasks of one thread wait at the same time, so each line that waits has a track of its own. */
static ThreadTrack *thread_track_of(ProfileTimeline *timeline, const ProfileSample *sample)
{
    const ProfileStack *stack = &timeline->profile.stacks.items[sample->stack];
    if (sample->category != CATEGORY_WAITING || stack->depth == 0)
        return find_track(timeline, sample->thread, timeline->profile.sources.items[sample->source].name);
    SCOPED(free) char *topic = xasprintf("waits in %s", timeline->labels.items[stack->frames[stack->depth - 1]]);
    return find_track(timeline, sample->thread, topic);
}

/* A sample stands for the time just before it. Neighbours share the spans of the callers that they have in common. */
static void add_sample(ProfileTimeline *timeline, const ProfileSample *sample)
{
    const ProfileSource *source = &timeline->profile.sources.items[sample->source];
    int64_t period_ns = source->frequency_hz > 0 ? NS_PER_S / source->frequency_hz : USUAL_PERIOD_NS;
    int64_t length_ns = text_equal(source->unit, "ns") ? sample->weight : period_ns;
    if (sample->category == CATEGORY_WAITING) /* Its weight is the sum over the tasks that wait there. */
        length_ns = MIN(length_ns, 2 * period_ns);
    ThreadTrack *track = thread_track_of(timeline, sample);
    if (sample->monotonic_ns <= track->end_ns)
        return;
    int64_t start_ns = sample->monotonic_ns - length_ns;
    if (start_ns - track->end_ns > (source_is_sleep(source) ? 0 : period_ns / 10))
        close_spans(timeline, track, 0);
    else
        start_ns = track->end_ns;

    const ProfileStack *stack = &timeline->profile.stacks.items[sample->stack];
    size_t depth = 0;
    for (; depth < stack->depth; depth++)
        continue_span(timeline, track, depth, timeline->labels.items[stack->frames[depth]], start_ns);
    if (category_label(sample->category))
        continue_span(timeline, track, depth++, category_label(sample->category), start_ns);
    close_spans(timeline, track, depth);
    track->end_ns = sample->monotonic_ns;
}

static void add_state(ProfileTimeline *timeline, const ThreadState *state)
{
    char running[32];
    snprintf(running, sizeof(running), "running on CPU %d", state->cpu);
    const char *name = state->state == 'r' ? running : state->state == 'q' ? "waiting for a CPU" : "sleeping";
    trace_span(timeline->writer, find_track(timeline, state->thread, "state")->id, "state", name, state->monotonic_ns,
               state->length_ns);
}

static int earliest_first(const void *left, const void *right)
{
    const ProfileSample *a = left, *b = right;
    return (a->monotonic_ns > b->monotonic_ns) - (a->monotonic_ns < b->monotonic_ns);
}

int trace_add_profile(const Export *export, TraceWriter *writer, Error *error)
{
    SCOPED(profile_timeline_done) ProfileTimeline timeline = {.writer = writer};
    Profile *profile = &timeline.profile;
    ProfileQuery query = {export->invocation->client, export->session, export->select, .timeline = true};
    int r = profile_read(&query, profile, error);
    if (r < 0)
        return profile_is_absent(r) ? 0 : r;

    ARRAY_FOREACH (source, profile->sources)
        hints_print(profile, source);
    timeline.labels = profile_labels(profile, /* lines */ false);
    if (profile->samples.count > 0)
        qsort(profile->samples.items, profile->samples.count, sizeof(ProfileSample), earliest_first);
    for (size_t i = 0; i < profile->samples.count && r == 0; i++) {
        add_sample(&timeline, &profile->samples.items[i]);
        r = output_write_if_full(export->output, &writer->text, error);
    }
    MAP_FOREACH (entry, &timeline.tracks)
        close_spans(&timeline, entry->value, 0);
    for (size_t i = 0; i < profile->states.count && r == 0; i++) {
        add_state(&timeline, &profile->states.items[i]);
        r = output_write_if_full(export->output, &writer->text, error);
    }
    return r;
}
