/* Puts the results of an analysis into JSON and words. */
#include "client/blame/correlated.h"

#include <math.h>

#include "client/blame/analysis.h"
#include "client/display/captions.h"
#include "client/display/quantity.h"
#include "lib/ancestor.h"
#include "lib/clock.h"
#include "lib/text.h"

#define MAX_NAMES_IN_A_SENTENCE 3

static const char *const cause_names[] = {
    [CAUSE_CROWDED] = "crowded", [CAUSE_THROTTLED] = "throttled", [CAUSE_UNEXPLAINED] = "unexplained"};

static double in_unit(Signal signal, double level)
{
    return text_equal(signal_infos[signal].unit, "%") ? 100 * level : level;
}

static char *level_text(const Workload *workload, Signal signal, double level)
{
    const char *unit = signal_infos[signal].unit, *rate = strchr(unit, '/');
    SCOPED(free) char *base = xstrndup(unit, strcspn(unit, "/"));
    Value value = {.present = true, .quality = workload->qualities[signal], .real = in_unit(signal, level)};
    bool named = !*base || quantity_shows_unit(base);
    return xasprintf("%s%s%s%s", quantity_format(&value, base).text, named ? "" : " ", named ? "" : base, rate ?: "");
}

static char *rise_text(const Workload *workload, Signal signal, const Rise *rise)
{
    SCOPED(free) char *before = level_text(workload, signal, rise->before);
    SCOPED(free) char *during = level_text(workload, signal, rise->during);
    return xasprintf("rose from %s to %s", before, during);
}

static char *cpus_text(const CpuSet *cpus)
{
    SCOPED(free) char *list = cpuset_format(cpus);
    return xasprintf("CPU%s %s", cpuset_count(cpus) == 1 ? "" : "s", list);
}

static bool has_gone(const Timeline *timeline, const Workload *workload)
{
    return !workload->present[timeline->steps.count - 1];
}

/* What victims and suspects have in common. It takes the evidence over. */
static json_t *new_entry(const Timeline *timeline, const Victim *victim, const Workload *workload, Signal signal,
                         const Rise *rise, char *evidence)
{
    const Steps *steps = &timeline->steps;
    size_t first = victim->span.first;
    int64_t since_ns = steps->end_ns[first] - llround(steps->seconds[first] * NS_PER_S);
    SCOPED(free) char *owned = evidence, *cpus = cpuset_format(&victim->cpus);
    SCOPED(free) char *title = caption_title(workload->path, workload->label);
    SCOPED(free) char *summary = xasprintf("%s: %s", title, owned);
    return json_pack("{so so ss ss ss so so ss sI sI so sb so so}", "target", json_text(workload->path), "label",
                     json_text(workload->label), "resource", victim->resource->name, "signal",
                     signal_infos[signal].name, "unit", signal_infos[signal].unit, "before",
                     json_finite(in_unit(signal, rise->before)), "during", json_finite(in_unit(signal, rise->during)),
                     "quality", quality_names[workload->qualities[signal]], "since_ns", (json_int_t)since_ns,
                     "until_ns", (json_int_t)steps->end_ns[victim->span.end - 1], "cpus",
                     json_text(*cpus ? cpus : NULL), "gone", has_gone(timeline, workload), "evidence", json_text(owned),
                     "summary", json_text(summary));
}

static char *throttling_text(const Victim *victim, const char *suspects)
{
    if (!victim->throttling_measured) {
        SCOPED(free) char *cpus = cpus_text(&victim->cpus);
        return xasprintf("Throttled by its own quota, it seems: it waited while %s had time to spare.", cpus);
    }
    SCOPED(free) char *rise = rise_text(victim->workload, SIGNAL_THROTTLED, &victim->throttling);
    if (victim->quota == victim->workload)
        return xasprintf("Throttled by its own quota: its throttled time %s.", rise);
    const char *owner = victim->quota ? victim->quota->path : "an ancestor that this session does not count";
    return xasprintf("Throttled by the quota of %s: its throttled time %s%s%s.", owner, rise,
                     *suspects ? "; it shares that quota with " : "", suspects);
}

static char *cause_text(const Victim *victim, const Strings *suspects)
{
    SCOPED(free) char *names = caption_list(suspects, MAX_NAMES_IN_A_SENTENCE);
    if (victim->cause == CAUSE_THROTTLED)
        return throttling_text(victim, names);
    if (victim->cause == CAUSE_CROWDED)
        return xasprintf("Crowded out, probably by %s.", names);
    return xasprintf("No counted neighbour's use rose with it: the cause may be %s, or outside the counted cgroups.",
                     victim->quota_possible ? "throttling by a quota, which this session cannot see" : "its own");
}

static json_t *describe_victim(const Timeline *timeline, const Victim *victim)
{
    SCOPED(strings_done) Strings suspects = {0};
    ARRAY_FOREACH (contender, victim->contenders)
        strings_add(&suspects, contender->workload->path);
    SCOPED(free) char *rise = rise_text(victim->workload, victim->signal, &victim->rise);
    SCOPED(free) char *cause = cause_text(victim, &suspects);
    char *evidence = xasprintf("%s %s for %s, which cost it %s. %s%s", signal_infos[victim->signal].name, rise,
                               quantity_format_ns(llround(victim->rise.seconds * NS_PER_S)).text,
                               quantity_format_ns(llround(victim->lost_seconds * NS_PER_S)).text, cause,
                               has_gone(timeline, victim->workload) ? " It has since gone." : "");
    json_t *entry = new_entry(timeline, victim, victim->workload, victim->signal, &victim->rise, evidence);
    json_object_update_new(entry,
                           json_pack("{ss so so}", "cause", cause_names[victim->cause], "lost_seconds",
                                     json_finite(victim->lost_seconds), "suspects", json_from_strings(&suspects)));
    if (victim->quota)
        json_object_set_new(entry, "quota", json_text(victim->quota->path));
    return entry;
}

static char *extent_text(const Workload *workload)
{
    if (workload->folded > 0)
        return xasprintf(" This is the sum of %zu short-lived cgroups.", workload->folded);
    if (path_is_root(workload->path))
        return xstrdup(" This is what runs in the root cgroup itself, such as the kernel's threads.");
    return xstrdup(workload->has_children ? " This leaves out the counted cgroups below it." : "");
}

static json_t *describe_suspect(const Analysis *analysis, const Suspect *suspect)
{
    const Victim *worst = suspect->victim;
    const Contender *contender = suspect->contender;
    SCOPED(strings_done) Strings victims = {0};
    ARRAY_FOREACH (victim, analysis->victims)
        if (victim->resource == worst->resource && victim_find_contender(victim, contender->workload))
            strings_add(&victims, victim->workload->path);

    bool placed = !worst->quota && cpuset_count(&worst->cpus) > 0;
    SCOPED(free) char *cpus = cpus_text(&worst->cpus), *names = caption_list(&victims, MAX_NAMES_IN_A_SENTENCE);
    SCOPED(free) char *rise = rise_text(contender->workload, contender->signal, &contender->rise);
    SCOPED(free) char *extent = extent_text(contender->workload);
    char *evidence = xasprintf("%s%s%s %s with the %s of %s (correlation %.2f).%s%s",
                               signal_infos[contender->signal].name, placed ? " on " : "", placed ? cpus : "", rise,
                               signal_infos[worst->signal].name, names, contender->correlation, extent,
                               has_gone(analysis->timeline, contender->workload) ? " It has since gone." : "");
    json_t *entry =
        new_entry(analysis->timeline, worst, contender->workload, contender->signal, &contender->rise, evidence);
    json_object_update_new(entry, json_pack("{so so so}", "correlation", json_finite(contender->correlation), "score",
                                            json_finite(suspect->score), "victims", json_from_strings(&victims)));
    if (contender->workload->folded > 0)
        json_object_set_new(entry, "cgroups", json_integer(contender->workload->folded));
    return entry;
}

static void note_own_load(const Analysis *analysis, Strings *notes)
{
    SCOPED(strings_done) Strings names = {0};
    ARRAY_FOREACH (victim, analysis->victims)
        if (victim->cause == CAUSE_OWN_LOAD && !victim->also_suspect)
            strings_add_unique(&names, "%s", victim->workload->path);
    SCOPED(free) char *list = caption_list(&names, MAX_NAMES_IN_A_SENTENCE);
    if (names.count > 0)
        strings_add_unique(notes, "slowed down as its own load rose, and so not a victim: %s", list);
}

static void note_steady_throttling(const Analysis *analysis, Strings *notes)
{
    const Timeline *timeline = analysis->timeline;
    StepSpan window = {timeline->first_in_window, timeline->steps.count};
    SCOPED(strings_done) Strings names = {0};
    ARRAY_FOREACH (workload, timeline->workloads) {
        const float *throttled = (*workload)->series[SIGNAL_OWN_QUOTA];
        bool worth_naming = throttled && series_mean(&timeline->steps, throttled, window) >=
                                             signal_infos[SIGNAL_THROTTLED].threshold.amount;
        ARRAY_FOREACH (victim, analysis->victims)
            worth_naming &= victim->quota != *workload;
        if (worth_naming)
            strings_add(&names, (*workload)->path);
    }
    SCOPED(free) char *list = caption_list(&names, MAX_NAMES_IN_A_SENTENCE);
    if (names.count > 0)
        strings_add_unique(notes, "throttled by its own quota, but with no rise that stands out: %s", list);
}

/* Returns whether any resource could be judged. */
static bool note_missing_signals(const Timeline *timeline, Strings *notes)
{
    bool any = false;
    for (const Resource *resource = resources; resource < resources + RESOURCE_COUNT; resource++) {
        bool seen = timeline->has[resource->symptoms[0]] || timeline->has[resource->symptoms[1]];
        any |= seen;
        if (!timeline->has[resource->symptoms[0]])
            strings_add_unique(notes, "%s was not judged%s: that needs %s", resource->title,
                               seen ? ", except for throttling" : "", resource->symptom_remedy);
        else if (!timeline->has[resource->uses[0]] && timeline->has[resource->uses[1]])
            strings_add_unique(notes, "%s suspects were judged by their %s, for lack of %s", resource->title,
                               signal_infos[resource->uses[1]].name, resource->use_remedy);
        else if (!timeline->has[resource->uses[0]])
            strings_add_unique(notes, "%s suspects were not judged: that needs %s", resource->title,
                               resource->use_remedy);
    }
    return any;
}

static json_t *describe(const Analysis *analysis, bool judged, const Strings *notes)
{
    json_t *victims = json_array(), *suspects = json_array();
    ARRAY_FOREACH (victim, analysis->victims)
        if (victim->cause != CAUSE_OWN_LOAD)
            json_array_append_new(victims, describe_victim(analysis->timeline, victim));
    ARRAY_FOREACH (suspect, analysis->suspects)
        json_array_append_new(suspects, describe_suspect(analysis, suspect));
    return json_pack("{so so so sb}", "victims", victims, "suspects", suspects, "notes", json_from_strings(notes),
                     "judged", judged);
}

/* Without episodes, the loader counts any busy cgroup as a possible suspect, but with no victim none is. */
static void note_folding(const Analysis *analysis, Strings *notes)
{
    const Folding *folding = &analysis->timeline->folding;
    if (folding->cgroups == 0)
        return;
    size_t victims = folding->possible_victims, suspects = analysis->victims.count > 0 ? folding->possible_suspects : 0;
    if (victims == 0 && suspects == 0)
        strings_add_unique(notes,
                           "%zu short-lived cgroups, of which none could be a victim or suspect by itself, were judged "
                           "together as " OTHER_TARGET,
                           folding->cgroups);
    else
        strings_add_unique(notes,
                           "%zu short-lived cgroups were judged together as " OTHER_TARGET ", among them %zu that may "
                           "be lesser victims and %zu lesser suspects; a shorter time has room for more",
                           folding->cgroups, victims, suspects);
}

static bool can_be_judged(const Timeline *timeline)
{
    bool only_root = timeline->workloads.count == 1 && path_is_root(timeline->workloads.items[0]->path);
    return timeline->first_in_window < timeline->steps.count && timeline->steps.count > MIN_STEPS_BEFORE &&
           timeline->workloads.count > 0 && !only_root;
}

static int load_and_analyze(const TimelineRequest *request, const LoadPriorities *priorities, Timeline *timeline,
                            Analysis *analysis, Error *error)
{
    analysis_done(analysis);
    timeline_done(timeline);
    int r = timeline_load(timeline, request, priorities, error);
    if (r == 0 && can_be_judged(timeline))
        r = analysis_run(analysis, timeline, error);
    return r;
}

int correlated_analyze(const CorrelationRequest *asked, json_t **ret, Error *error)
{
    TimelineRequest request = {asked->client, asked->shown, asked->since_ns, asked->until_ns, asked->daemon_notes};
    SCOPED(load_priorities_done) LoadPriorities priorities = {0};
    SCOPED(timeline_done) Timeline timeline = {0};
    SCOPED(analysis_done) Analysis analysis = {0};
    int r = load_and_analyze(&request, &priorities, &timeline, &analysis, error);
    if (r == 0 && can_be_judged(&timeline)) {
        bool reload = analysis_plan_reload(&analysis, &priorities);
        if (reload)
            r = load_and_analyze(&request, &priorities, &timeline, &analysis, error);
    }
    if (r < 0)
        return r;

    SCOPED(strings_done) Strings notes = {0};
    if (!can_be_judged(&timeline)) {
        strings_add(&notes, "too little is stored for that time to compare a cgroup with its earlier level");
        *ret = describe(&analysis, /* judged */ false, &notes);
        return 0;
    }
    bool has_symptoms = note_missing_signals(&timeline, &notes);
    if (!has_symptoms)
        return error_set(error, ERROR_UNMEASURABLE,
                         "session '%s' has neither pressure nor cycles and instructions for its cgroups, so no victim "
                         "would show; start one without --no-psi, and see 'pmuctl doctor'",
                         timeline.session);
    note_own_load(&analysis, &notes);
    note_steady_throttling(&analysis, &notes);
    note_folding(&analysis, &notes);
    *ret = describe(&analysis, /* judged */ true, &notes);
    return 0;
}
