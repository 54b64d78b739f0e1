#include "client/profile/ranking.h"

#include "lib/nearest.h"
#include "lib/text.h"

const char *const rank_by_names[] = {"function", "line", "module", "process", "thread", NULL};

/* The neighbours of a function at either end of a stack. */
static const ProfileFrame no_caller = {.kind = "native", .function = "(none)"};
static const ProfileFrame no_callee = {.kind = "native", .function = "(self)"};

typedef struct {
    const Profile *profile;
    RankRequest request;
    HotSpots ranking;
    HotSpot **by_frame, **by_thread;
    Map first_threads; /* By pid, once it is needed. */
} Ranker;

void hot_spots_done(HotSpots *ranking)
{
    ARRAY_FOREACH (spot, ranking->spots) {
        free((*spot)->key);
        free(*spot);
    }
    free(ranking->spots.items);
    map_done(&ranking->by_key);
}

/* Takes the key over. */
static HotSpot *find_spot(Ranker *ranker, HotSpot first)
{
    HotSpot *spot = map_get_named(&ranker->ranking.by_key, first.key);
    if (spot) {
        free(first.key);
        return spot;
    }
    spot = xmemdup(&first, sizeof(first));
    map_put_named(&ranker->ranking.by_key, spot->key, spot);
    ARRAY_PUSH(ranker->ranking.spots, spot);
    return spot;
}

static char *key_of_frame(const ProfileFrame *frame, RankRequest request)
{
    bool lines = request.by == RANK_BY_LINE;
    const char *module = frame->module ?: "", *file = lines || text_equal(frame->kind, "python") ? frame->file : NULL;
    if (request.by == RANK_BY_MODULE)
        return xstrdup(request.comparable ? basename(frame_module(frame)) : frame_module(frame));
    if (request.comparable) {
        module = "";
        file = basename(file ?: "");
    }
    return xasprintf("%s\n%s\n%s\n%d", frame->function, module, file ?: "", lines ? frame->line : 0);
}

static HotSpot *spot_of_frame(Ranker *ranker, size_t index)
{
    const ProfileFrame *frame = &ranker->profile->frames.items[index];
    if (!ranker->by_frame[index])
        ranker->by_frame[index] =
            find_spot(ranker, (HotSpot){.key = key_of_frame(frame, ranker->request), .frame = frame});
    return ranker->by_frame[index];
}

/* Python's samples and older profiles have only the names of threads. Their processes go by their first thread's. */
static const char *process_name(Ranker *ranker, const ProfileThread *thread)
{
    if (thread->process || thread->tid == thread->pid)
        return thread->process ?: thread->command;
    if (ranker->first_threads.count == 0) {
        ARRAY_FOREACH (other, ranker->profile->threads)
            if (other->tid == other->pid || !map_get(&ranker->first_threads, other->pid))
                map_put(&ranker->first_threads, other->pid, other);
    }
    const ProfileThread *first = map_get(&ranker->first_threads, thread->pid);
    return first->process ?: first->command;
}

/* A task that executes a program or takes another name has a row under each name. */
static HotSpot *spot_of_thread(Ranker *ranker, size_t index)
{
    if (ranker->by_thread[index])
        return ranker->by_thread[index];
    const ProfileThread *thread = &ranker->profile->threads.items[index];
    bool whole = ranker->request.by == RANK_BY_PROCESS;
    const char *command = whole ? process_name(ranker, thread) : thread->command;
    int id = ranker->request.comparable ? 0 : whole ? thread->pid : thread->tid;
    ranker->by_thread[index] =
        find_spot(ranker, (HotSpot){.key = xasprintf("%s\n%d", command, id), .thread = thread, .command = command});
    return ranker->by_thread[index];
}

static void charge_total(HotSpot *spot, const ProfileSample *sample)
{
    if (spot->last != sample)
        spot->total += sample_busy_weight(sample);
    spot->last = sample;
}

static void charge_innermost(HotSpot *spot, const ProfileSample *sample)
{
    spot->samples += sample->count;
    spot->self += sample_busy_weight(sample);
    spot->waiting_ns += sample->category == CATEGORY_WAITING ? sample->weight : 0;
    spot->gil_ns += sample->category == CATEGORY_GIL ? sample->weight : 0;
    spot->interpreter_ns += sample->category == CATEGORY_INTERPRETER ? sample->weight : 0;
    spot->native_ns += sample->category == CATEGORY_NATIVE ? sample->weight : 0;
}

static bool is_function(const ProfileFrame *frame, const char *name)
{
    const char *rest = text_after(frame->function, name);
    return rest && (!*rest || *rest == '(');
}

static void add_neighbours(Ranker *ranker, const ProfileSample *sample)
{
    const ProfileStack *stack = &ranker->profile->stacks.items[sample->stack];
    bool callers = ranker->request.callers_of, found = false;
    const char *name = ranker->request.callers_of ?: ranker->request.callees_of;
    const ProfileFrame *nobody = callers ? &no_caller : &no_callee;
    for (size_t level = 0; level < stack->depth; level++) {
        if (!is_function(&ranker->profile->frames.items[stack->frames[level]], name))
            continue;
        found = true;
        if (level == (callers ? 0 : stack->depth - 1))
            charge_total(find_spot(ranker, (HotSpot){.key = xstrdup(""), .frame = nobody}), sample);
        else
            charge_total(spot_of_frame(ranker, stack->frames[callers ? level - 1 : level + 1]), sample);
    }
    ranker->ranking.function_weight += found ? sample_busy_weight(sample) : 0;
}

static void add_sample(Ranker *ranker, const ProfileSample *sample)
{
    const ProfileStack *stack = &ranker->profile->stacks.items[sample->stack];
    HotSpot *innermost = NULL;
    if (ranker->request.callers_of || ranker->request.callees_of) {
        add_neighbours(ranker, sample);
    } else if (ranker->request.by >= RANK_BY_PROCESS) {
        innermost = spot_of_thread(ranker, sample->thread);
        charge_total(innermost, sample);
    } else {
        for (size_t level = 0; level < stack->depth; level++) {
            innermost = spot_of_frame(ranker, stack->frames[level]);
            charge_total(innermost, sample);
        }
    }
    if (innermost)
        charge_innermost(innermost, sample);
}

static int descending(int64_t a, int64_t b)
{
    return (a < b) - (a > b);
}

static int hottest_first(const void *left, const void *right)
{
    const HotSpot *a = *(HotSpot *const *)left, *b = *(HotSpot *const *)right;
    int order = descending(a->self, b->self) ?: descending(a->waiting_ns, b->waiting_ns);
    return order ?: descending(a->total, b->total) ?: strcmp(a->key, b->key);
}

HotSpots ranking_make(const Profile *profile, const ProfileSource *source, RankRequest request)
{
    SCOPED(free) HotSpot **by_frame = xcalloc(profile->frames.count + 1, sizeof(HotSpot *));
    SCOPED(free) HotSpot **by_thread = xcalloc(profile->threads.count + 1, sizeof(HotSpot *));
    Ranker ranker = {.profile = profile, .request = request, .by_frame = by_frame, .by_thread = by_thread};
    HotSpots *ranking = &ranker.ranking;
    ARRAY_FOREACH (sample, profile->samples) {
        if (&profile->sources.items[sample->source] != source)
            continue;
        ranking->gil_waits |= sample->category == CATEGORY_GIL;
        ranking->weight += sample_busy_weight(sample);
        add_sample(&ranker, sample);
    }
    map_done(&ranker.first_threads);
    if (ranking->spots.count > 0)
        qsort(ranking->spots.items, ranking->spots.count, sizeof(HotSpot *), hottest_first);
    return *ranking;
}

double ranking_percent(const HotSpots *ranking, int64_t weight)
{
    return ranking->weight > 0 ? 100.0 * weight / ranking->weight : 0;
}

int ranking_check_function(const Profile *profile, const char *name, Error *error)
{
    ARRAY_FOREACH (frame, profile->frames)
        if (is_function(frame, name))
            return 0;
    Nearest nearest = {.typed = name, .lister = "pmuctl profile"};
    ARRAY_FOREACH (frame, profile->frames)
        nearest_offer(&nearest, frame->function);
    return nearest_error(&nearest, "function", error);
}
