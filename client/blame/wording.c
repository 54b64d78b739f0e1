#include "client/blame/wording.h"

#include "client/display/captions.h"
#include "client/display/quantity.h"
#include "lib/ancestor.h"
#include "lib/clock.h"
#include "lib/text.h"

#define MAX_NAMES_IN_A_SENTENCE 3
#define MIN_SWAPPING_BYTES_A_SECOND (256 << 10)
#define MIN_SATURATED_BUSY 0.8

double level_in_unit(Signal signal, double level)
{
    return text_equal(signal_infos[signal].unit, "%") ? 100 * level : level;
}

bool workload_has_gone(const Timeline *timeline, const Workload *workload)
{
    return !workload->present[timeline->steps.count - 1];
}

static char *quantity_text(double number, const char *unit, Quality quality)
{
    const char *rate = strchr(unit, '/');
    SCOPED(free) char *base = xstrndup(unit, strcspn(unit, "/"));
    Value value = {.present = true, .quality = quality, .real = number};
    bool named = !*base || quantity_shows_unit(base);
    return xasprintf("%s%s%s%s", quantity_format(&value, base).text, named ? "" : " ", named ? "" : base, rate ?: "");
}

static char *level_text(const Workload *workload, Signal signal, double level)
{
    return quantity_text(level_in_unit(signal, level), signal_infos[signal].unit, workload->qualities[signal]);
}

static char *rise_text(const Victim *victim, const Workload *workload, Signal signal, const Rise *rise)
{
    SCOPED(free) char *before = level_text(workload, signal, rise->before);
    SCOPED(free) char *during = level_text(workload, signal, rise->during);
    return victim_is_steady(victim) ? xasprintf("was %s", during) : xasprintf("rose from %s to %s", before, during);
}

static char *cpus_text(const CpuSet *cpus)
{
    SCOPED(free) char *list = cpuset_format(cpus);
    return xasprintf("CPU%s %s", cpuset_count(cpus) == 1 ? "" : "s", list);
}

static char *short_name(const Analysis *analysis, const Workload *workload)
{
    return cgroup_naming_name(&analysis->naming, workload->path, workload->label);
}

static char *task_text(const char *command, int pid)
{
    if (!command)
        return xstrdup("");
    return pid > 0 ? xasprintf(" (%s, pid %d)", command, pid) : xasprintf(" (%s)", command);
}

static char *suspect_text(const Analysis *analysis, const Contender *contender)
{
    const Workload *workload = contender->workload;
    SCOPED(free) char *name = short_name(analysis, workload);
    SCOPED(free) char *task = task_text(contender->command, contender->pid);
    if (workload->folded == 0)
        return xasprintf("%s%s", name, task);
    if (text_equal(workload->path, OTHER_TARGET))
        return xasprintf("many short-lived cgroups%s", task);
    return xasprintf("short-lived cgroups in %s%s", name, task);
}

static char *suspects_text(const Analysis *analysis, const Victim *victim)
{
    const Contenders *contenders = &victim->contenders;
    SCOPED(free) char *first = suspect_text(analysis, &contenders->items[0]);
    if (contenders->count == 1)
        return STEAL(first);
    if (contenders->count > 2)
        return xasprintf("%s and %zu others", first, contenders->count - 1);
    SCOPED(free) char *second = suspect_text(analysis, &contenders->items[1]);
    return xasprintf("%s and %s", first, second);
}

static char *own_load_text(const Victim *victim)
{
    const Contender *own = &victim->own;
    const char *name = signal_infos[own->signal].name;
    if (own->signal == SIGNAL_CPU_TIME && victim_is_steady(victim))
        return xasprintf("its threads wait behind each other for its %.2f CPUs", own->rise.during);
    if (own->signal == SIGNAL_CPU_TIME)
        return xasprintf("its own %s rose from %.2f to %.2f CPUs", name, own->rise.before, own->rise.during);
    SCOPED(free) char *rise = rise_text(victim, victim->workload, own->signal, &own->rise);
    return xasprintf("its own %s %s", name, rise);
}

/* Continues "NAME had". */
static char *kills_text(const Victim *victim)
{
    const BlamedKill *kill = victim->first_kill;
    SCOPED(free) char *task = task_text(kill->command, kill->pid);
    SCOPED(free) char *time = time_text(kill->time_ns);
    if (victim->kills == 1)
        return xasprintf("a process%s killed for lack of memory at %s", task, time);
    return xasprintf("%zu processes killed for lack of memory, the first%s at %s", victim->kills, task, time);
}

/* Continues the sentence about what it lost, and ends it. */
static char *blame_text(const Analysis *analysis, const Victim *victim)
{
    SCOPED(free) char *suspects = victim->contenders.count > 0 ? suspects_text(analysis, victim) : NULL;
    SCOPED(free) char *disk = victim->disk ? xasprintf(" on %s", victim->disk) : xstrdup("");
    if (victim->cause == CAUSE_CROWDED)
        return xasprintf(", probably behind %s%s.", suspects, disk);
    if (victim->cause == CAUSE_THROTTLED && !victim->throttling_measured)
        return xstrdup(", probably throttled by a CPU quota.");
    if (victim->cause == CAUSE_THROTTLED && victim->quota == victim->workload)
        return xstrdup(", throttled by its own CPU quota.");
    SCOPED(free) char *owner = victim->quota ? short_name(analysis, victim->quota) : xstrdup("an ancestor");
    if (victim->cause == CAUSE_THROTTLED)
        return xasprintf(", throttled by the CPU quota of %s%s%s.", owner, suspects ? ", which it shares with " : "",
                         suspects ?: "");
    if (victim->extent == EXTENT_WINDOW && victim->rise.during < signal_infos[victim->signal].threshold.amount)
        return xstrdup(", which is little.");
    return xasprintf(". The recording cannot tell why%s%s.", victim->disk ? "; it used " : "", victim->disk ?: "");
}

static char *loss_text(const Timeline *timeline, const Victim *victim)
{
    SCOPED(free)
    char *share =
        victim_is_steady(victim) ? xasprintf(" (%.0f%% of the time)", 100 * victim->rise.during) : xstrdup("");
    SCOPED(free) char *lost = seconds_text(victim->lost_seconds);
    SCOPED(free)
    char *times = times_text(timeline_since_ns(timeline, victim->span), timeline_until_ns(timeline, victim->span));
    return xasprintf("%s %s %s%s %s", victim->resource->verb, lost, victim->resource->object, share, times);
}

char *wording_headline(const Analysis *analysis, const Victim *victim)
{
    const Timeline *timeline = analysis->timeline;
    SCOPED(free)
    char *name = path_is_root(victim->workload->path) ? xstrdup("The machine") : short_name(analysis, victim->workload);
    SCOPED(free) char *kills = victim->kills > 0 ? kills_text(victim) : NULL;
    if (victim->extent == EXTENT_KILLS)
        return xasprintf("%s had %s.", name, kills);
    if (isnan(victim->rise.during))
        return xasprintf("%s has no CPU pressure stored for that time.", name);

    SCOPED(free) char *loss = loss_text(timeline, victim);
    SCOPED(free) char *subject = kills ? xasprintf("%s had %s. It", name, kills) : xstrdup(name);
    if (victim->cause == CAUSE_SELF) {
        SCOPED(free) char *load = own_load_text(victim);
        if (kills)
            return xasprintf("%s %s, as %s.", subject, loss, load);
        return xasprintf("%s slowed itself down: %s. It %s.", name, load, loss);
    }
    SCOPED(free) char *blame = blame_text(analysis, victim);
    return xasprintf("%s %s%s", subject, loss, blame);
}

static char *throttling_text(const Victim *victim, const char *suspects)
{
    if (!victim->throttling_measured) {
        SCOPED(free) char *cpus = cpus_text(&victim->cpus);
        return xasprintf("Throttled by its own quota, it seems: it waited while %s had time to spare.", cpus);
    }
    SCOPED(free) char *rise = rise_text(victim, victim->workload, SIGNAL_THROTTLED, &victim->throttling);
    if (victim->quota == victim->workload)
        return xasprintf("Throttled by its own quota: its throttled time %s.", rise);
    const char *owner = victim->quota ? victim->quota->path : "an ancestor that this session does not count";
    return xasprintf("Throttled by the quota of %s: its throttled time %s%s%s.", owner, rise,
                     *suspects ? "; it shares that quota with " : "", suspects);
}

static char *cause_text(const Victim *victim)
{
    SCOPED(strings_done) Strings suspects = {0};
    ARRAY_FOREACH (contender, victim->contenders)
        strings_add(&suspects, contender->workload->path);
    SCOPED(free) char *names = caption_list(&suspects, MAX_NAMES_IN_A_SENTENCE);
    if (victim->cause == CAUSE_THROTTLED)
        return throttling_text(victim, names);
    if (victim->cause == CAUSE_CROWDED)
        return xasprintf("Crowded out, probably by %s.", names);
    if (victim->cause == CAUSE_SELF) {
        SCOPED(free) char *load = own_load_text(victim);
        return xasprintf("It slowed itself down: %s.", load);
    }
    if (victim->too_little > 0)
        return xasprintf("Its counted neighbours' %.2f CPUs are too little to explain that: the cause is outside the "
                         "counted cgroups, "
                         "as in the root cgroup.",
                         victim->too_little);
    const char *own = victim_is_for(victim, RESOURCE_MEMORY) ? "its own memory limit" : "its own";
    return xasprintf("No counted neighbour's use %s: the cause may be %s, or outside the counted cgroups.",
                     victim_is_steady(victim) ? "stands out" : "rose with it",
                     victim->quota_possible ? "throttling by a quota, which this session cannot see" : own);
}

static void add_kills(const Analysis *analysis, const Victim *victim, Strings *sentences)
{
    const Timeline *timeline = analysis->timeline;
    if (victim->kills > 0) {
        SCOPED(free) char *kills = kills_text(victim);
        strings_add_unique(sentences, "It had %s.", kills);
        return;
    }
    ARRAY_FOREACH (kill, analysis->kills) {
        size_t step = kill_step(timeline, kill);
        if (step < victim->span.first || step > victim->span.end)
            continue;
        SCOPED(free) char *task = task_text(kill->command, kill->pid), *time = time_text(kill->time_ns);
        strings_add_unique(sentences, "A process%s%s%s was killed for lack of memory at %s.", task,
                           kill->cgroup ? " in " : "", kill->cgroup ?: "", time);
        return;
    }
}

static void add_swapping(const MachineVitals *vitals, StepSpan span, Strings *sentences)
{
    double in = fmax(vitals_mean(vitals, VITAL_SWAP_IN, span), 0),
           out = fmax(vitals_mean(vitals, VITAL_SWAP_OUT, span), 0);
    if (in + out < MIN_SWAPPING_BYTES_A_SECOND)
        return;
    SCOPED(free)
    char *in_text = quantity_text(in, "B/s", QUALITY_EXACT), *out_text = quantity_text(out, "B/s", QUALITY_EXACT);
    strings_add_unique(sentences, "The machine was swapping: %s in and %s out.", in_text, out_text);
}

static void add_saturation(const MachineVitals *vitals, const Victim *victim, Strings *sentences)
{
    const char *disk = victim->disk ?: vitals_busiest_disk(vitals, victim->span, /* alone */ false);
    double busy = vitals_disk_busy(vitals, disk, victim->span);
    if (busy >= MIN_SATURATED_BUSY)
        strings_add_unique(sentences, "%s was saturated: busy for %.0f%% of that time.", disk, 100 * fmin(busy, 1));
}

char *wording_victim_evidence(const Analysis *analysis, const Victim *victim)
{
    SCOPED(strings_done) Strings sentences = {0};
    if (!isnan(victim->rise.during)) {
        SCOPED(free) char *rise = rise_text(victim, victim->workload, victim->signal, &victim->rise);
        strings_add_unique(&sentences, "%s %s for %s, which cost it %s.", signal_infos[victim->signal].name, rise,
                           quantity_format_ns(llround(victim->rise.seconds * NS_PER_S)).text,
                           quantity_format_ns(llround(victim->lost_seconds * NS_PER_S)).text);
    }
    if (victim->extent == EXTENT_WINDOW && !(victim->rise.during >= signal_infos[victim->signal].threshold.amount))
        strings_add(&sentences, "No rise stands out.");
    else if (victim->extent != EXTENT_KILLS)
        strings_take_unique(&sentences, cause_text(victim));

    bool of_memory = victim_is_for(victim, RESOURCE_MEMORY), of_io = victim_is_for(victim, RESOURCE_IO);
    if (of_memory)
        add_kills(analysis, victim, &sentences);
    if (of_memory || of_io)
        add_swapping(&analysis->vitals, victim->span, &sentences);
    if (of_io)
        add_saturation(&analysis->vitals, victim, &sentences);
    if (workload_has_gone(analysis->timeline, victim->workload))
        strings_add(&sentences, "It has since gone.");
    return strings_join(&sentences, " ");
}

static char *place_text(const Victim *victim, const Contender *contender)
{
    if (contender->disk)
        return xasprintf(" on %s", contender->disk);
    SCOPED(free) char *cpus = cpus_text(&victim->cpus);
    return !victim->quota && cpuset_count(&victim->cpus) > 0 ? xasprintf(" on %s", cpus) : xstrdup("");
}

char *wording_suspect_evidence(const Analysis *analysis, const Suspect *suspect, const Strings *victims)
{
    const Victim *worst = suspect->victim;
    const Contender *contender = suspect->contender;
    const Workload *workload = contender->workload;
    SCOPED(free) char *place = place_text(worst, contender), *names = caption_list(victims, MAX_NAMES_IN_A_SENTENCE);
    SCOPED(free) char *rise = rise_text(worst, workload, contender->signal, &contender->rise);
    const char *use = signal_infos[contender->signal].name, *symptom = signal_infos[worst->signal].name;

    SCOPED(strings_done) Strings sentences = {0};
    if (victim_is_steady(worst))
        strings_add_unique(&sentences, "%s%s %s during the steady %s of %s.", use, place, rise, symptom, names);
    else
        strings_add_unique(&sentences, "%s%s %s with the %s of %s (correlation %.2f).", use, place, rise, symptom,
                           names, contender->correlation);
    if (workload->folded > 0)
        strings_add_unique(&sentences, "This is the sum of %zu short-lived cgroups.", workload->folded);
    else if (path_is_root(workload->path))
        strings_add(&sentences, "This is what runs in the root cgroup itself, such as the kernel's threads.");
    else if (workload->has_children)
        strings_add(&sentences, "This leaves out the counted cgroups below it.");
    if (contender->pid > 0)
        strings_add_unique(&sentences, "Most of it was %s, pid %d.", contender->command, contender->pid);
    else if (contender->command)
        strings_add_unique(&sentences, "The largest part was %s.", contender->command);
    if (workload_has_gone(analysis->timeline, workload))
        strings_add(&sentences, "It has since gone.");
    return strings_join(&sentences, " ");
}
