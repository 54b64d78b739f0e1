#include "collect/cgroup/selection.h"

#include <limits.h>

#include "lib/nearest.h"
#include "lib/text.h"

#define MAX_CANDIDATES_SHOWN 5
/* Each of these is tried on every cgroup, where a path is looked up. */
#define MAX_PATTERNS 256
#define MAX_GLOB_BYTES 512

struct CgroupSelection {
    bool all;
    Strings paths; /* Arguments that were a cgroup's path at the start, and mean only that path. */
    Map by_path;
    Strings patterns; /* The others. */
    /* PATTERN\nPATH for each cgroup that was once called what another was called at the start. */
    Strings passed_on;
};

/* A check of the arguments against the existing cgroups, which copies each one's names once. */
typedef struct {
    const CollectSpec *spec;
    Subscription *subscription;
    const CgroupList *existing;
    Strings *notes;
    Map names;        /* By id. */
    bool with_former; /* Former names match too. */
} ArgumentCheck;

void cgroup_selection_free(CgroupSelection *selection)
{
    if (!selection)
        return;
    map_done(&selection->by_path);
    strings_done(&selection->paths);
    strings_done(&selection->patterns);
    strings_done(&selection->passed_on);
    free(selection);
}

static bool means_now(const char *pattern, const char *path, const CgroupNames *names)
{
    return cgroup_matches(pattern, path, names->label, &names->aliases);
}

static bool meant_once(const char *pattern, const char *path, const CgroupNames *names)
{
    return names->former.count > 0 && cgroup_matches(pattern, path, NULL, &names->former);
}

static void check_done(ArgumentCheck *check)
{
    MAP_FOREACH (entry, &check->names) {
        cgroup_names_done(entry->value);
        free(entry->value);
    }
    map_done(&check->names);
}
DEFINE_SCOPED_VALUE(ArgumentCheck, check_done)

static const CgroupNames *names_of(ArgumentCheck *check, const Cgroup *cgroup)
{
    CgroupNames *names = map_get(&check->names, cgroup->id);
    if (!names) {
        names = xcalloc(1, sizeof(*names));
        map_put(&check->names, cgroup->id, names);
        *names = subscription_names(check->subscription, cgroup);
    }
    return names;
}

static bool means(ArgumentCheck *check, const char *pattern, const Cgroup *cgroup)
{
    const CgroupNames *names = names_of(check, cgroup);
    return means_now(pattern, cgroup->path, names) || (check->with_former && meant_once(pattern, cgroup->path, names));
}

static bool means_it_or_an_ancestor(ArgumentCheck *check, const char *pattern, const Cgroup *cgroup)
{
    for (; cgroup; cgroup = cgroup->parent)
        if (means(check, pattern, cgroup))
            return true;
    return false;
}

/* It leaves out matches below a match: a pod's name means its containers too, and is not ambiguous for that. */
static void search(ArgumentCheck *check, const char *pattern, Strings *matches)
{
    ARRAY_FOREACH (item, *check->existing) {
        const Cgroup *cgroup = *item;
        if (matches->count <= MAX_CANDIDATES_SHOWN && means(check, pattern, cgroup) &&
            !means_it_or_an_ancestor(check, pattern, cgroup->parent))
            strings_take_unique(matches, text_printable(cgroup->path));
    }
}

/* A name that has passed to another container means that one alone. */
static void search_by_any_name(CgroupSelection *selection, ArgumentCheck *check, const char *pattern, Strings *matches)
{
    check->with_former = false;
    search(check, pattern, matches);
    check->with_former = true;
    if (matches->count == 0) {
        search(check, pattern, matches);
        return;
    }
    ARRAY_FOREACH (cgroup, *check->existing)
        if (!cgroup_pattern_is_glob(pattern) && meant_once(pattern, (*cgroup)->path, names_of(check, *cgroup)))
            strings_add_unique(&selection->passed_on, "%s\n%s", pattern, (*cgroup)->path);
}

static void offer_names(ArgumentCheck *check, Nearest *nearest)
{
    ARRAY_FOREACH (cgroup, *check->existing) {
        if (!(*cgroup)->parent)
            continue;
        SCOPED(free) char *path = text_printable((*cgroup)->path + (*nearest->typed != '/'));
        nearest_offer(nearest, path);
        if (names_of(check, *cgroup)->label)
            cgroup_offer_label(nearest, names_of(check, *cgroup)->label);
    }
}

static int unknown_error(ArgumentCheck *check, const char *typed, const char *pattern, Error *error)
{
    Nearest nearest = {.typed = pattern};
    offer_names(check, &nearest);
    nearest.typed = typed;
    return nearest_error(&nearest, "cgroup", error);
}

static int ambiguity_error(const char *typed, const Strings *matches, Error *error)
{
    Strings shown = {.items = matches->items, .count = MIN(matches->count, MAX_CANDIDATES_SHOWN)};
    SCOPED(free) char *list = strings_join(&shown, ", ");
    return error_set(error, ERROR_USAGE, "'%.200s' could mean several cgroups; give the path of one: %s%s", typed, list,
                     shown.count < matches->count ? " and more" : "");
}

static int check_pattern(CgroupSelection *selection, ArgumentCheck *check, const char *typed, const char *pattern,
                         Error *error)
{
    SCOPED(free) char *printable = text_printable(typed);
    SCOPED(strings_done) Strings matches = {0};
    search_by_any_name(selection, check, pattern, &matches);

    bool glob = cgroup_pattern_is_glob(pattern);
    if (matches.count == 0 && !glob && !check->spec->allow_missing)
        return unknown_error(check, printable, pattern, error);
    if (matches.count > 1 && !glob && !check->spec->allow_missing)
        return ambiguity_error(printable, &matches, error);
    if (matches.count == 0)
        strings_add_unique(check->notes, "no cgroup matches '%s' yet; any that does later will be counted", printable);
    if (matches.count > 1 && !glob)
        strings_add_unique(check->notes, "'%s' means several cgroups, and all of them are counted", printable);
    return 0;
}

static int add_argument(CgroupSelection *selection, ArgumentCheck *check, const char *typed, Error *error)
{
    if (!*typed)
        return error_set(error, ERROR_USAGE, "a cgroup's name cannot be empty; the root is '/'");
    if (strlen(typed) > PATH_MAX)
        return error_set(error, ERROR_LIMIT, "a cgroup's name may have at most %d bytes", PATH_MAX);
    SCOPED(free) char *path = cgroup_path_normalize(subscription_mount(check->subscription), typed);
    SCOPED(cgroup_unref) Cgroup *found = subscription_find_path(check->subscription, path);
    if (found) {
        char *kept = *ARRAY_PUSH(selection->paths, STEAL(path));
        map_put_named(&selection->by_path, kept, kept);
        return 0;
    }
    if (cgroup_pattern_is_glob(typed) && strlen(typed) > MAX_GLOB_BYTES)
        return error_set(error, ERROR_LIMIT, "a glob of cgroups may have at most %d bytes", MAX_GLOB_BYTES);
    /* A session that resumes has had its arguments accepted, though their cgroups may have gone since. */
    if (selection->patterns.count >= MAX_PATTERNS && !check->spec->allow_missing)
        return error_set(
            error, ERROR_LIMIT,
            "a session may have at most %d names and globs of cgroups; give paths, or one glob for several",
            MAX_PATTERNS);
    const char *pattern = *typed == '/' ? path : typed;
    strings_add(&selection->patterns, pattern);
    return check_pattern(selection, check, typed, pattern, error);
}

int cgroup_selection_new(const CollectSpec *spec, Subscription *subscription, const CgroupList *existing,
                         Strings *notes, CgroupSelection **ret, Error *error)
{
    SCOPED(cgroup_selection_free) CgroupSelection *selection = xcalloc(1, sizeof(*selection));
    SCOPED(check_done)
    ArgumentCheck check = {.spec = spec, .subscription = subscription, .existing = existing, .notes = notes};
    selection->all = spec->all_cgroups;
    ARRAY_FOREACH (typed, spec->cgroups) {
        int r = add_argument(selection, &check, *typed, error);
        if (r < 0)
            return r;
    }
    *ret = STEAL(selection);
    return 0;
}

bool cgroup_selection_has(const CgroupSelection *selection, const char *path, const CgroupNames *names)
{
    if (selection->all || map_get_named(&selection->by_path, path))
        return true;
    ARRAY_FOREACH (pattern, selection->patterns) {
        SCOPED(free) char *pair = meant_once(*pattern, path, names) ? xasprintf("%s\n%s", *pattern, path) : NULL;
        if (means_now(*pattern, path, names) || (pair && !strings_contain(&selection->passed_on, pair)))
            return true;
    }
    return false;
}
