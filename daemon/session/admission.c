#include "session/admission.h"

#include "host/process.h"
#include "lib/text.h"
#include "session/leases.h"

int admission_check_process(pid_t pid, uid_t owner, Error *error)
{
    if (owner != 0 && process_belongs_to(pid, owner) == 0)
        return error_set(error, ERROR_DENIED, "process %d is not yours; only root may count it", pid);
    return 0;
}

int admission_check_processes(const SessionSpec *spec, uid_t owner, Error *error)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < spec->collect.pids.count; i++)
        r = admission_check_process(spec->collect.pids.items[i], owner, error);
    return r;
}

int admission_check_profile(const SessionSpec *spec, uid_t owner, const Store *store, Error *error)
{
    if (!spec->profile.enabled)
        return 0;
    if (!store)
        return error_set(error, ERROR_USAGE, "a profile is recorded, not watched; use 'pmuctl start --profile'");
    if (!user_has_our_rights(owner) && (spec_has_cpus(&spec->collect) || spec_has_cgroups(&spec->collect)))
        return error_set(error, ERROR_DENIED,
                         "only root may profile CPUs or cgroups; give --pid, or use 'pmuctl record'");
    return 0;
}

int admission_choose(const DaemonContext *daemon, const SessionSpec *spec, uid_t owner, Host **ret_host,
                     Choice *ret_choice, Strings *notes, Error *error)
{
    int r = host_read(daemon->cpuid, ret_host, error);
    if (r < 0)
        return r;
    ChoiceRequest request = {
        .events = &spec->events,
        .metrics = &spec->metrics,
        .no_cpus = !spec_has_cpus(&spec->collect),
        .has_tasks = spec_has_cgroups(&spec->collect) || spec->collect.pids.count > 0,
        .no_files = !spec->collect.files,
        .cpu_time = spec->profile.enabled,
        .options =
            {
                .machine = spec->collect.system,
                .tasks_only = !spec_has_cpus(&spec->collect) && !spec_has_cgroups(&spec->collect),
                .privileged = owner == 0,
                .watchdog_free = leases_may_free_watchdog(daemon, spec),
                .reserves_hardware = spec->reserves_hardware,
                .times_reads = spec_has_cgroups(&spec->collect),
            },
    };
    return choice_make(daemon->events, daemon->metrics, *ret_host, &request, ret_choice, notes, error);
}

typedef struct {
    const char *name, *reason;
} UnsupportedName;

typedef ARRAY(UnsupportedName) UnsupportedNames;

/* One sentence for each reason, since a machine without a PMU lacks many things for the same one. */
static void explain(const UnsupportedNames *lacks, Strings *sentences)
{
    ARRAY_FOREACH (lack, *lacks) {
        SCOPED(strings_done) Strings names = {0};
        ARRAY_FOREACH (other, *lacks)
            if (text_equal(other->reason, lack->reason))
                strings_add(&names, other->name);
        SCOPED(free) char *list = strings_join(&names, ", ");
        strings_add_unique(sentences, "%s %s unsupported: %s", list, names.count > 1 ? "are" : "is", lack->reason);
    }
}

int admission_check_measurable(const SessionSpec *spec, const Choice *choice, const Layout *layout, Strings *notes,
                               Error *error)
{
    UnsupportedNames lacks = {0};
    size_t asked = 0;
    ARRAY_FOREACH (column, layout->columns) {
        bool is_event = (size_t)(column - layout->columns.items) < choice->plan->events.count;
        if (column->hidden || !(is_event || strings_contain(&choice->files, column->name)))
            continue;
        if (spec->adds_shared_event && text_after(column->name, SHARED_EVENT))
            continue;
        asked++;
        if (column->unsupported)
            ARRAY_PUSH(lacks, (UnsupportedName){column->name, column->unsupported});
    }
    ARRAY_FOREACH (metric, layout->metrics) {
        asked += !metric->hidden;
        if (!metric->hidden && metric->unsupported)
            ARRAY_PUSH(lacks, (UnsupportedName){metric->name, metric->unsupported});
    }
    SCOPED(strings_done) Strings sentences = {0};
    explain(&lacks, &sentences);
    free(lacks.items);

    /* A session that named no events or metrics still runs if all the defaults are unsupported, since it can record
     * pressure. */
    bool by_default = spec->events.count == 0 && spec->metrics.count == 0;
    bool nothing = lacks.count == asked && !by_default && !spec->lenient;
    if (lacks.count > 0 && (nothing || spec->strict)) {
        SCOPED(free) char *all = strings_join(&sentences, "; ");
        return error_set(error, ERROR_UNMEASURABLE, "%s%s", nothing ? "nothing can be measured: " : "", all);
    }
    ARRAY_FOREACH (sentence, sentences)
        strings_add_unique(notes, "%s", *sentence);
    return 0;
}
