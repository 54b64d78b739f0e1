/* Runs an analysis, and puts its results into JSON. */
#include "client/blame/correlated.h"

#include "client/blame/wording.h"
#include "client/display/captions.h"
#include "client/session.h"
#include "lib/ancestor.h"
#include "lib/clock.h"
#include "lib/text.h"

#define MAX_NAMES_IN_A_NOTE 3
#define MAX_LEVELS 60
/* What is stored ends so many intervals before the present, at most. */
#define MAX_UNSTORED_INTERVALS 2

static const char *const cause_names[] = {[CAUSE_UNEXPLAINED] = "unexplained",
                                          [CAUSE_CROWDED] = "crowded",
                                          [CAUSE_THROTTLED] = "throttled",
                                          [CAUSE_SELF] = "self",
                                          [CAUSE_OOM_KILL] = "oom_kill"};

/* What victims and suspects have in common. It takes the evidence over. */
static json_t *new_entry(const Timeline *timeline, const Victim *victim, const Workload *workload, Signal signal,
                         const Rise *rise, char *evidence)
{
    SCOPED(free) char *owned = evidence, *cpus = cpuset_format(&victim->cpus);
    SCOPED(free) char *title = caption_title(workload->path, workload->label);
    SCOPED(free) char *summary = xasprintf("%s: %s", title, owned);
    double before = victim_is_steady(victim) ? NAN : level_in_unit(signal, rise->before);
    return json_pack(
        "{so so ss ss ss so so ss sI sI so sb so so}", "target", json_text(workload->path), "label",
        json_text(workload->label), "resource", victim->resource->name, "signal", signal_infos[signal].name, "unit",
        signal_infos[signal].unit, "before", json_finite(before), "during",
        json_finite(level_in_unit(signal, rise->during)), "quality", quality_names[workload->qualities[signal]],
        "since_ns", (json_int_t)timeline_since_ns(timeline, victim->span), "until_ns",
        (json_int_t)timeline_until_ns(timeline, victim->span), "cpus", json_text(*cpus ? cpus : NULL), "gone",
        workload_has_gone(timeline, workload), "evidence", json_text(owned), "summary", json_text(summary));
}

/* The mean of the steps that overlap this time, or NaN. */
static double level_between(const Timeline *timeline, const float *values, int64_t since_ns, int64_t until_ns)
{
    double sum = 0, weight = 0;
    for (size_t i = timeline_step_at(timeline, since_ns); values && i < timeline->steps.count; i++) {
        StepSpan step = {i, i + 1};
        int64_t first_ns = timeline_since_ns(timeline, step), end_ns = timeline_until_ns(timeline, step);
        if (first_ns >= until_ns)
            break;
        double overlap = (double)(MIN(end_ns, until_ns) - MAX(first_ns, since_ns));
        if (overlap > 0 && !isnan(values[i])) {
            sum += values[i] * overlap;
            weight += overlap;
        }
    }
    return weight > 0 ? sum / weight : NAN;
}

static json_t *describe_levels(const Timeline *timeline, const Victim *victim)
{
    const TimelineRequest *request = timeline->request;
    int64_t window_ns = request->until_ns - request->since_ns;
    int64_t count = MIN(MAX(window_ns / timeline->step_ns, 1), MAX_LEVELS), length_ns = window_ns / count;
    json_t *levels = json_array();
    for (int64_t i = 0; i < count; i++) {
        int64_t since_ns = request->since_ns + i * length_ns;
        double level =
            level_in_unit(victim->signal, level_between(timeline, victim->values, since_ns, since_ns + length_ns));
        json_array_append_new(levels, json_finite(round(level * 100) / 100));
    }
    return levels;
}

static json_t *describe_victim(const Analysis *analysis, const Victim *victim)
{
    const Timeline *timeline = analysis->timeline;
    SCOPED(strings_done) Strings suspects = {0};
    ARRAY_FOREACH (contender, victim->contenders)
        strings_add(&suspects, contender->workload->path);
    SCOPED(free) char *headline = wording_headline(analysis, victim);
    json_t *entry = new_entry(timeline, victim, victim->workload, victim->signal, &victim->rise,
                              wording_victim_evidence(analysis, victim));
    json_object_update_new(entry, json_pack("{ss so ss so so so}", "method", "correlated", "headline",
                                            json_text(headline), "cause", cause_names[victim->cause], "lost_seconds",
                                            json_finite(victim->lost_seconds), "suspects", json_from_strings(&suspects),
                                            "levels", describe_levels(timeline, victim)));
    if (victim->extent == EXTENT_CHRONIC)
        json_object_set_new(entry, "chronic", json_true());
    if (victim->quota)
        json_object_set_new(entry, "quota", json_text(victim->quota->path));
    if (victim->disk)
        json_object_set_new(entry, "disk", json_text(victim->disk));
    if (victim->kills > 0)
        json_object_set_new(entry, "oom_kills", json_integer((json_int_t)victim->kills));
    return entry;
}

static json_t *describe_suspect(const Analysis *analysis, const Suspect *suspect)
{
    const Contender *contender = suspect->contender;
    SCOPED(strings_done) Strings victims = {0};
    ARRAY_FOREACH (victim, analysis->victims)
        if (victim->resource == suspect->victim->resource && victim_find_contender(victim, contender->workload->path))
            strings_add_unique(&victims, "%s", victim->workload->path);
    json_t *entry = new_entry(analysis->timeline, suspect->victim, contender->workload, contender->signal,
                              &contender->rise, wording_suspect_evidence(analysis, suspect, &victims));
    json_object_update_new(entry, json_pack("{so so so}", "correlation", json_finite(contender->correlation), "score",
                                            json_finite(suspect->score), "victims", json_from_strings(&victims)));
    if (contender->workload->folded > 0)
        json_object_set_new(entry, "cgroups", json_integer((json_int_t)contender->workload->folded));
    if (contender->command)
        json_object_set_new(entry, "command", json_text(contender->command));
    if (contender->pid > 0)
        json_object_set_new(entry, "pid", json_integer(contender->pid));
    if (contender->disk)
        json_object_set_new(entry, "disk", json_text(contender->disk));
    return entry;
}

static json_t *describe(const Analysis *analysis, bool judged, const Strings *checked, const Strings *notes)
{
    json_t *victims = json_array(), *suspects = json_array();
    ARRAY_FOREACH (victim, analysis->victims)
        json_array_append_new(victims, describe_victim(analysis, victim));
    ARRAY_FOREACH (suspect, analysis->suspects)
        json_array_append_new(suspects, describe_suspect(analysis, suspect));
    return json_pack("{so so so so sb}", "victims", victims, "suspects", suspects, "notes", json_from_strings(notes),
                     "checked", json_from_strings(checked), "judged", judged);
}

/* Notes. */

static void note_names(Strings *notes, const char *what, const Strings *names)
{
    SCOPED(free) char *list = caption_list(names, MAX_NAMES_IN_A_NOTE);
    if (names->count > 0)
        strings_add_unique(notes, "%s %s", list, what);
}

static void note_slight_throttling(const Analysis *analysis, Strings *notes)
{
    const Timeline *timeline = analysis->timeline;
    StepSpan window = {timeline->first_in_window, timeline->steps.count};
    SCOPED(strings_done) Strings names = {0};
    ARRAY_FOREACH (workload, timeline->workloads) {
        const float *throttled = (*workload)->series[SIGNAL_OWN_QUOTA];
        bool worth_naming =
            throttled && timeline_is_wanted(timeline, (*workload)->path) &&
            series_mean(&timeline->steps, throttled, window) >= signal_infos[SIGNAL_THROTTLED].threshold.amount;
        ARRAY_FOREACH (victim, analysis->victims)
            worth_naming &= victim->quota != *workload;
        if (worth_naming)
            strings_add(&names, (*workload)->path);
    }
    note_names(notes, "ran into a CPU quota, with no rise that stands out", &names);
}

/* As "a, b and c". */
static char *enumerate(const Strings *words)
{
    Strings first = {.items = words->items, .count = words->count - 1};
    SCOPED(free) char *list = strings_join(&first, ", ");
    return xasprintf("%s%s%s", list, first.count > 0 ? " and " : "", words->items[first.count]);
}

/* Sorts the resources into those that were checked and a note on the others. */
static void note_coverage(const Timeline *timeline, bool cpu_measured, Strings *checked, Strings *notes)
{
    SCOPED(strings_done) Strings titles = {0}, remedies = {0};
    for (const Resource *resource = resources; resource < resources + RESOURCE_COUNT; resource++) {
        if (cpu_measured && resource == &resources[RESOURCE_CPU])
            continue;
        if (timeline->has[symptom_of(timeline, resource)])
            strings_add(checked, resource->title);
        if (timeline->has[resource->symptoms[0]])
            continue;
        strings_add_unique(&titles, "%s%s", resource->title,
                           timeline->has[resource->symptoms[1]] ? " (but for throttling)" : "");
        strings_add(&remedies, resource->symptom_remedy);
    }
    if (titles.count == 0)
        return;
    SCOPED(free) char *what = enumerate(&titles), *needs = strings_join(&remedies, "; ");
    strings_add_unique(notes, "%s %s not judged: that needs %s", what, titles.count > 1 ? "were" : "was", needs);
}

/* What a resource's suspects lack matters only if it has a victim. */
static void note_missing_uses(const Analysis *analysis, Strings *notes)
{
    const bool *has = analysis->timeline->has;
    ARRAY_FOREACH (victim, analysis->victims) {
        const Resource *resource = victim->resource;
        if (has[resource->uses[0]] || victim->cause == CAUSE_THROTTLED || victim->cause == CAUSE_OOM_KILL)
            continue;
        if (has[resource->uses[1]])
            strings_add_unique(notes, "%s suspects were judged by their %s, for lack of %s", resource->title,
                               signal_infos[resource->uses[1]].name, resource->use_remedy);
        else
            strings_add_unique(notes, "%s suspects cannot be found without %s", resource->title, resource->use_remedy);
    }
}

static void note_left_out(const Analysis *analysis, Strings *notes)
{
    const Timeline *timeline = analysis->timeline;
    /* Without episodes, the loader counts any busy cgroup as a possible suspect, but with no victim none is. */
    size_t victims = timeline->folding.possible_victims + analysis->left_out;
    size_t suspects = analysis->victims.count > 0 ? timeline->folding.possible_suspects : 0;
    if (victims > 0 || suspects > 0)
        strings_add_unique(
            notes,
            "up to %zu lesser victims and %zu lesser suspects were not judged singly; a shorter time has room for more",
            victims, suspects);

    size_t kills = 0;
    ARRAY_FOREACH (kill, analysis->kills)
        kills += kill->count;
    ARRAY_FOREACH (victim, analysis->victims)
        kills -= victim->kills;
    if (kills > 0)
        strings_add_unique(notes, "other cgroups had %zu process%s killed for lack of memory", kills,
                           kills > 1 ? "es" : "");
}

/* Running it. */

static bool can_be_judged(const Timeline *timeline)
{
    bool only_root = timeline->workloads.count == 1 && path_is_root(timeline->workloads.items[0]->path);
    return timeline->first_in_window < timeline->steps.count && timeline->steps.count > MIN_STEPS_BEFORE &&
           timeline->workloads.count > 0 && !only_root;
}

/* Whether the waits are measured for all of the range that the session has. */
static bool is_all_measured(const CorrelationRequest *asked)
{
    const json_t *session = json_object_get(asked->shown, "session");
    int64_t interval_ns = MIN(json_get_integer(session_latest_layout(asked->shown), "interval_ns"), NS_PER_DAY);
    int64_t slack_ns = MAX_UNSTORED_INTERVALS * interval_ns;
    int64_t since_ns = MAX(asked->since_ns, json_get_integer(session, "started_ns"));
    int64_t until_ns = MIN(asked->until_ns, json_get_integer(session, "ended_ns") ?: clock_ns(CLOCK_REALTIME));
    return asked->measured_since_ns < asked->measured_until_ns && asked->measured_since_ns - slack_ns <= since_ns &&
           asked->measured_until_ns + slack_ns >= until_ns;
}

/* Reading them is most of the time that blame takes. */
static SignalSet choose_signals(const CorrelationRequest *asked, bool all_measured)
{
    SignalSet signals = ALL_SIGNALS;
    if (all_measured && asked->still_waiting.count == 0) {
        signals &= ~CPU_SYMPTOMS;
        if (!signal_is_recorded(json_object_get(asked->shown, "layouts"), SIGNAL_CYCLES))
            signals &= ~(SIGNAL_BIT(SIGNAL_CPU_TIME) | SIGNAL_BIT(SIGNAL_OWN_CPU_TIME));
    }
    /* The hook gives each kill an entry. */
    if (text_equal(json_get_string(json_object_get(asked->shown, "session"), "backend"), "bpf"))
        signals &= ~SIGNAL_BIT(SIGNAL_OOM_KILLS);
    return signals;
}

typedef struct {
    TimelineRequest request;
    MeasuredPart measured;
    Strings pinned;
    BlamedKills kills;
    LoadPriorities priorities;
    Timeline timeline;
    Analysis analysis;
} Correlation;

static void correlation_done(Correlation *correlation)
{
    analysis_done(&correlation->analysis);
    timeline_done(&correlation->timeline);
    load_priorities_done(&correlation->priorities);
    kills_done(&correlation->kills);
    strings_done(&correlation->pinned);
}

DEFINE_SCOPED_VALUE(Correlation, correlation_done)

static int prepare(Correlation *correlation, const CorrelationRequest *asked, bool all_measured, Error *error)
{
    correlation->request = (TimelineRequest){.client = asked->client,
                                             .shown = asked->shown,
                                             .since_ns = asked->since_ns,
                                             .until_ns = asked->until_ns,
                                             .notes = asked->daemon_notes,
                                             .signals = choose_signals(asked, all_measured),
                                             .pinned = &correlation->pinned,
                                             .within = &asked->cgroups};
    correlation->measured = (MeasuredPart){all_measured ? INT64_MIN : asked->measured_since_ns,
                                           all_measured ? INT64_MAX : asked->measured_until_ns, &asked->still_waiting};
    int r = kills_load_entries(&correlation->request, &correlation->kills, error);
    ARRAY_FOREACH (path, asked->cgroups)
        strings_add_unique(&correlation->pinned, "%s", *path);
    ARRAY_FOREACH (path, asked->still_waiting)
        strings_add_unique(&correlation->pinned, "%s", *path);
    ARRAY_FOREACH (kill, correlation->kills)
        if (kill->cgroup)
            strings_add_unique(&correlation->pinned, "%s", kill->cgroup);
    return r;
}

static int load_and_analyze(Correlation *correlation, Error *error)
{
    analysis_done(&correlation->analysis);
    timeline_done(&correlation->timeline);
    int r = timeline_load(&correlation->timeline, &correlation->request, &correlation->priorities, error);
    if (r == 0 && can_be_judged(&correlation->timeline))
        r = analysis_run(&correlation->analysis, &correlation->timeline, &correlation->measured, &correlation->kills,
                         error);
    return r;
}

static int correlate(Correlation *correlation, Error *error)
{
    int r = load_and_analyze(correlation, error);
    if (r < 0 || !can_be_judged(&correlation->timeline))
        return r;
    bool reload = analysis_plan_reload(&correlation->analysis, &correlation->priorities);
    if (reload)
        r = load_and_analyze(correlation, error);
    return r < 0 ? r : analysis_name_tasks(&correlation->analysis, error);
}

int correlated_analyze(const CorrelationRequest *request, json_t **ret, Error *error)
{
    SCOPED(correlation_done) Correlation correlation = {0};
    bool all_measured = is_all_measured(request);
    int r = prepare(&correlation, request, all_measured, error);
    if (r == 0)
        r = correlate(&correlation, error);
    if (r < 0)
        return r;

    const Analysis *analysis = &correlation.analysis;
    SCOPED(strings_done) Strings checked = {0}, notes = {0};
    if (!can_be_judged(&correlation.timeline)) {
        strings_add(&notes, "too little is stored for that time to compare a cgroup with its earlier level");
        *ret = describe(analysis, /* judged */ false, &checked, &notes);
        return 0;
    }
    bool any_measured = request->measured_since_ns < request->measured_until_ns;
    note_coverage(&correlation.timeline, all_measured, &checked, &notes);
    if (checked.count == 0 && !any_measured && analysis->kills.count == 0)
        return error_set(error, ERROR_UNMEASURABLE,
                         "session '%s' has neither pressure nor cycles and instructions for its cgroups, so no victim "
                         "would show; start one without --no-psi, and see 'pmuctl doctor'",
                         correlation.timeline.session);
    note_missing_uses(analysis, &notes);
    note_names(&notes, "stalled on self-made I/O, which slowed no other cgroup down", &analysis->own_io);
    if (!any_measured)
        note_slight_throttling(analysis, &notes);
    note_left_out(analysis, &notes);
    *ret = describe(analysis, /* judged */ true, &checked, &notes);
    json_object_set_new(*ret, "own_io", json_boolean(analysis->own_io.count > 0));
    return 0;
}
