#include "query/cgroup_filter.h"

#include <assert.h>

#include "lib/ancestor.h"
#include "lib/text.h"
#include "model/cgroup_pattern.h"

CgroupFilter cgroup_filter_begin(const Strings *patterns)
{
    CgroupFilter filter = {.searches = xcalloc(patterns->count + 1, sizeof(PatternSearch)), .count = patterns->count};
    for (size_t i = 0; i < patterns->count; i++)
        filter.searches[i].nearest =
            (Nearest){.typed = patterns->items[i], .lister = "pmuctl query --by cgroup --step all --full"};
    return filter;
}

void cgroup_filter_done(CgroupFilter *filter)
{
    hash_set_done(&filter->matched_by_name);
    memory_charge_done(&filter->charge);
    free(filter->searches);
    free(filter->first_match);
}

static void offer_names(Nearest *nearest, const Target *cgroup)
{
    bool without_slash = nearest->typed[0] != '/' && cgroup->name[1];
    nearest_offer(nearest, cgroup->name + without_slash);
    if (cgroup->label)
        cgroup_offer_label(nearest, cgroup->label);
}

static void record_match(CgroupFilter *filter, PatternSearch *search, const Target *cgroup)
{
    search->matched = true;
    if (!filter->first_match) {
        filter->first_match = xstrdup(cgroup->name);
        filter->sole_match = true;
    }
    if (cgroup->intermittent || !text_equal(filter->first_match, cgroup->name))
        filter->sole_match = false;

    if (!cgroup_matches(search->nearest.typed, cgroup->name, NULL, NULL))
        hash_set_add(&filter->matched_by_name, name_hash(cgroup->name));
}

void cgroup_filter_inspect(CgroupFilter *filter, const Target *cgroup)
{
    assert(cgroup->kind == TARGET_CGROUP);
    filter->saw_any = true;
    for (PatternSearch *search = filter->searches; search < filter->searches + filter->count; search++) {
        if (cgroup_matches(search->nearest.typed, cgroup->name, cgroup->label, &cgroup->aliases))
            record_match(filter, search, cgroup);
        else if (search == filter->misspelt)
            offer_names(&search->nearest, cgroup);
    }
}

void cgroup_filter_inspect_command(CgroupFilter *filter, const Target *command)
{
    SCOPED(task_name_done) TaskName name = task_name_of(command);
    for (bool more = true; more; more = path_go_up(name.cgroup))
        for (PatternSearch *search = filter->searches; search < filter->searches + filter->count; search++)
            search->matched |= cgroup_matches(search->nearest.typed, name.cgroup, NULL, NULL);
}

int cgroup_filter_charge(CgroupFilter *filter, Error *error)
{
    return memory_charge_set(&filter->charge, hash_set_bytes(&filter->matched_by_name), error);
}

bool cgroup_filter_has_only_paths(const CgroupFilter *filter)
{
    for (size_t i = 0; i < filter->count; i++)
        if (filter->searches[i].nearest.typed[0] != '/')
            return false;
    return true;
}

PatternSearch *cgroup_filter_unmatched(const CgroupFilter *filter, bool globs)
{
    for (PatternSearch *search = filter->searches; search < filter->searches + filter->count; search++)
        if (!search->matched && (globs || !cgroup_pattern_is_glob(search->nearest.typed)))
            return search;
    return NULL;
}

bool cgroup_filter_seek_nearest(CgroupFilter *filter)
{
    if (filter->misspelt)
        return false;
    filter->misspelt = cgroup_filter_unmatched(filter, /* globs */ false);
    return filter->misspelt != NULL;
}

static bool cgroup_passes(const CgroupFilter *filter, const char *path, const char *label, const Strings *aliases)
{
    for (size_t i = 0; i < filter->count; i++)
        if (cgroup_matches(filter->searches[i].nearest.typed, path, label, aliases))
            return true;
    return filter->matched_by_name.count > 0 && hash_set_has(&filter->matched_by_name, name_hash(path));
}

static bool task_passes(const CgroupFilter *filter, const Target *task)
{
    SCOPED(task_name_done) TaskName name = task_name_of(task);
    for (bool more = true; more; more = path_go_up(name.cgroup))
        if (cgroup_passes(filter, name.cgroup, NULL, NULL))
            return true;
    return false;
}

bool cgroup_filter_passes(const CgroupFilter *filter, const Target *target)
{
    if (filter->count == 0)
        return true;
    if (target->kind == TARGET_CGROUP)
        return cgroup_passes(filter, target->name, target->label, &target->aliases);
    return kind_is_in_cgroup(target->kind) && task_passes(filter, target);
}
