#include "collect/suspension.h"

#include "collect/counters.h"

struct Suspension {
    const Plan *whole;
    Plan kept;         /* Borrows the events, and its groups' members. */
    EventGroup strays; /* The software events that were in hardware groups. */
    Roster *counted;   /* As the sources last gave it. */
    Roster *widened;
    ARRAY(Sample) unknowns; /* For `widened`, in a frame's order. */
};

bool plan_uses_hardware(const Plan *plan)
{
    ARRAY_FOREACH (group, plan->groups)
        if (group->kind != PMU_SOFTWARE)
            return true;
    return false;
}

Suspension *suspension_new(const Plan *plan)
{
    Suspension *suspension = xcalloc(1, sizeof(*suspension));
    suspension->whole = plan;
    suspension->kept.events = plan->events;
    suspension->strays = (EventGroup){.pmu = "software", .kind = PMU_SOFTWARE};
    ColumnSet seen = {0};
    ARRAY_FOREACH (group, plan->groups) {
        if (group->kind == PMU_SOFTWARE)
            ARRAY_PUSH(suspension->kept.groups, *group);
        if (group->kind != PMU_CORE)
            continue;
        ARRAY_FOREACH (member, group->members) {
            if (plan->events.items[member->event].kind != PMU_SOFTWARE)
                continue;
            cpuset_unite(&suspension->strays.cpus, &group->cpus);
            /* With two types of core it is in two groups. */
            if (!columns_have(&seen, member->event))
                ARRAY_PUSH(suspension->strays.members, *member);
            columns_add(&seen, member->event);
        }
    }
    if (suspension->strays.members.count > 0)
        ARRAY_PUSH(suspension->kept.groups, suspension->strays);
    return suspension;
}

void suspension_free(Suspension *suspension)
{
    if (!suspension)
        return;
    free(suspension->kept.groups.items);
    free(suspension->strays.members.items);
    roster_unref(suspension->counted);
    roster_unref(suspension->widened);
    free(suspension->unknowns.items);
    free(suspension);
}

const Plan *suspension_plan(const Suspension *suspension)
{
    return &suspension->kept;
}

static ColumnSet events_of(const Plan *plan, const Target *target)
{
    if (target->kind == TARGET_MACHINE)
        return (ColumnSet){0};
    if (target->kind != TARGET_BOX)
        return counters_columns(plan, target->kind == TARGET_CPU ? target->place.cpu : -1);
    SCOPED(free) char *pmu = xstrndup(target->name, strrchr(target->name, '@') - target->name);
    return counters_box_columns(plan, pmu);
}

static Target *widen_target(Suspension *suspension, const Target *target)
{
    Target *widened = target_copy(target);
    ColumnSet events = events_of(suspension->whole, target);
    for (size_t event = 0; event < suspension->whole->events.count; event++) {
        if (!columns_have(&events, event) || columns_have(&target->columns, event))
            continue;
        columns_add(&widened->columns, event);
        ARRAY_PUSH(suspension->unknowns, tally_sample(&(Tally){.missing = true}, target->id, event));
    }
    return widened;
}

static void widen_roster(Suspension *suspension, Roster *counted)
{
    suspension->unknowns.count = 0;
    Roster *widened = roster_new(counted->targets, counted->count);
    for (size_t i = 0; i < counted->count; i++)
        target_unref(EXCHANGE(widened->targets[i], widen_target(suspension, counted->targets[i])));
    roster_unref(EXCHANGE(suspension->widened, widened));
    roster_unref(EXCHANGE(suspension->counted, roster_ref(counted)));
}

static bool comes_after(const Sample *a, const Sample *b)
{
    return a->target != b->target ? a->target > b->target : a->column > b->column;
}

void suspension_mark_unknown(Suspension *suspension, Frame *frame)
{
    if (frame->roster != suspension->counted)
        widen_roster(suspension, frame->roster);
    roster_unref(EXCHANGE(frame->roster, roster_ref(suspension->widened)));

    /* Both lists are in order, so they merge in place from their ends. */
    size_t measured = frame->samples.count, unknown = suspension->unknowns.count;
    ARRAY_RESERVE(frame->samples, measured + unknown);
    frame->samples.count += unknown;
    Sample *samples = frame->samples.items;
    for (size_t place = frame->samples.count; unknown > 0;) {
        bool take_measured =
            measured > 0 && comes_after(&samples[measured - 1], &suspension->unknowns.items[unknown - 1]);
        samples[--place] = take_measured ? samples[--measured] : suspension->unknowns.items[--unknown];
    }
}
