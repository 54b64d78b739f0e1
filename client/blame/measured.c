#include "client/blame/measured.h"

#include "client/blame/wait_pids.h"
#include "client/blame/wait_words.h"
#include "client/display/captions.h"
#include "client/display/column_facts.h"
#include "client/select.h"
#include "lib/ancestor.h"
#include "lib/clock.h"
#include "lib/duration.h"
#include "lib/map.h"
#include "lib/text.h"

/* Of a victim's wait. */
#define MIN_SUSPECT_SHARE 0.05
#define MIN_SHARE_LISTED 0.01
#define MAX_NAMES_IN_A_NOTE 3

static bool is_suspect(const WaitEpisode *episode, const WaitCulprit *culprit)
{
    return culprit->cause == WAIT_CGROUP && culprit->path && culprit->seconds >= MIN_SUSPECT_SHARE * episode->waited;
}

static void copy_members(json_t *to, const json_t *from, const char *const *keys)
{
    for (; *keys; keys++)
        if (json_object_get(from, *keys))
            json_object_set(to, *keys, json_object_get(from, *keys));
}

/* What victims and suspects have in common. The levels are in percent of the time. */
static json_t *new_entry(const WaitEpisode *episode, const char *path, const char *label, const char *signal,
                         double seconds, double seconds_before, const char *evidence)
{
    double time_before = json_number_value(json_object_get(episode->json, "seconds_before"));
    SCOPED(free) char *title = caption_title(path, label), *summary = xasprintf("%s: %s", title, evidence);
    json_t *entry = json_pack("{so so ss ss ss ss so so so so}", "target", json_text(path), "label", json_text(label),
                              "resource", "cpu", "method", "measured", "signal", signal, "unit", "%", "before",
                              json_finite(100 * seconds_before / time_before), "during",
                              json_finite(100 * seconds / episode->seconds), "evidence", json_text(evidence), "summary",
                              json_text(summary));
    copy_members(entry, episode->json, (const char *[]){"quality", "since_ns", "until_ns", "cpus", "gone", NULL});
    return entry;
}

static json_t *describe_parts(const WaitEpisode *episode)
{
    json_t *parts = json_array(), *part;
    size_t i;
    json_array_foreach (json_object_get(episode->json, "behind"), i, part) {
        json_t *copy = json_object();
        copy_members(copy, part,
                     (const char *[]){"kind", "target", "command", "seconds", "label", "below", "pid", "pids", NULL});
        json_array_append_new(parts, copy);
    }
    return parts;
}

/* A line for each culprit, for those who want more than the headline. */
static json_t *describe_culprits(const WaitEpisode *episode, const CgroupNaming *naming)
{
    json_t *lines = json_array();
    ARRAY_FOREACH (culprit, episode->culprits) {
        if (culprit->seconds < MIN_SHARE_LISTED * episode->waited)
            break;
        SCOPED(free) char *text = wait_culprit_text(episode, culprit, naming), *waited = seconds_text(culprit->seconds);
        SCOPED(free)
        char *line = xasprintf("%3.0f%% %7s  %s", 100 * culprit->seconds / episode->waited, waited, text);
        json_array_append_new(lines, json_text(line));
    }
    return lines;
}

static const char *cause_name(const WaitEpisode *episode)
{
    static const char *const names[WAIT_CAUSE_COUNT] = {
        [WAIT_CGROUP] = "crowded", [WAIT_SELF] = "self",    [WAIT_QUOTA] = "throttled",
        [WAIT_KERNEL] = "crowded", [WAIT_STEAL] = "stolen", [WAIT_UNATTRIBUTED] = "unexplained"};
    const WaitCulprit *first = episode_first_culprit(episode);
    return names[first ? first->cause : WAIT_UNATTRIBUTED];
}

static json_t *describe_victim(const WaitEpisode *episode, const CgroupNaming *naming)
{
    SCOPED(strings_done) Strings suspects = {0};
    ARRAY_FOREACH (culprit, episode->culprits)
        if (is_suspect(episode, culprit))
            strings_add_unique(&suspects, "%s", culprit->path);
    SCOPED(free) char *predicate = wait_predicate(episode, naming), *evidence = xasprintf("It %s", predicate);
    SCOPED(free) char *name = cgroup_naming_name(naming, episode->path, episode->label);
    SCOPED(free) char *headline = xasprintf("%s %s", path_is_root(episode->path) ? "The root cgroup" : name, predicate);
    json_t *entry = new_entry(episode, episode->path, episode->label, "CPU wait", episode->waited,
                              json_number_value(json_object_get(episode->json, "waited_seconds_before")), evidence);
    json_object_update_new(entry,
                           json_pack("{ss sf sf so so so so sb sb}", "cause", cause_name(episode), "lost_seconds",
                                     episode->waited, "waited_seconds", episode->waited, "suspects",
                                     json_from_strings(&suspects), "behind", describe_parts(episode), "headline",
                                     json_text(headline), "details", describe_culprits(episode, naming), "chronic",
                                     episode_is_chronic(episode), "culprit", episode->is_culprit));
    copy_members(entry, episode->json, (const char *[]){"levels", NULL});
    if (episode_is_mostly(episode, WAIT_QUOTA) && episode_first_culprit(episode)->path)
        json_object_set_new(entry, "quota", json_text(episode_first_culprit(episode)->path));
    return entry;
}

/* An episode goes within the account of its cgroup's whole range, if there is one. Those rank first. */
static void add_victims(MeasuredWaits *measured, const WaitEpisodes *episodes, const CgroupNaming *naming)
{
    SCOPED(map_done) Map wholes = {0};
    ARRAY_FOREACH (episode, *episodes) {
        json_t *entry = describe_victim(episode, naming), *list = map_get_named(&wholes, episode->path);
        json_array_append_new(list ?: measured->victims, entry);
        if (!episode_is_whole(episode))
            continue;
        json_object_set_new(entry, "episodes", json_array());
        map_put_named(&wholes, episode->path, json_object_get(entry, "episodes"));
    }
}

/* Its figures are those of its worst victim, which it meets first. */
static json_t *describe_suspect(const WaitEpisode *episode, const WaitCulprit *culprit, const CgroupNaming *naming)
{
    SCOPED(free) char *name = cgroup_naming_name(naming, episode->path, episode->label);
    SCOPED(free) char *text = wait_culprit_text(episode, culprit, naming), *waited = seconds_text(culprit->seconds);
    SCOPED(free)
    char *evidence = xasprintf("%s waited %s %s.", name, waited, text);
    json_t *entry = new_entry(episode, culprit->path, culprit->label, "CPU wait caused", culprit->seconds,
                              culprit->seconds_before, evidence);
    json_object_update_new(entry, json_pack("{sf s[]}", "score", 0.0, "victims"));
    copy_members(entry, culprit->largest, (const char *[]){"gone", "correlation", "command", "pid", NULL});
    return entry;
}

static double score_of(const json_t *suspect)
{
    return json_number_value(json_object_get(suspect, "score"));
}

static void add_to_suspect(json_t *suspect, const WaitEpisode *episode, const WaitCulprit *culprit)
{
    SCOPED(strings_done) Strings victims = {0};
    json_to_strings(json_object_get(suspect, "victims"), "victims", &victims, NULL);
    strings_add_unique(&victims, "%s", episode->path);
    json_object_update_new(suspect, json_pack("{sf so}", "score", score_of(suspect) + culprit->seconds, "victims",
                                              json_from_strings(&victims)));
}

static void add_suspects(MeasuredWaits *measured, const WaitEpisodes *episodes, const CgroupNaming *naming)
{
    SCOPED(json_decref) json_t *by_path = json_object();
    bool of_wholes = episodes->count > 0 && episode_is_whole(episodes->items);
    ARRAY_FOREACH (episode, *episodes) {
        if (episode->holds_others_up || episode_is_whole(episode) != of_wholes)
            continue;
        ARRAY_FOREACH (culprit, episode->culprits) {
            if (!is_suspect(episode, culprit))
                continue;
            if (!json_object_get(by_path, culprit->path))
                json_object_set_new(by_path, culprit->path, describe_suspect(episode, culprit, naming));
            add_to_suspect(json_object_get(by_path, culprit->path), episode, culprit);
        }
    }
    const char *path;
    json_t *suspect;
    json_object_foreach (by_path, path, suspect) {
        size_t place = json_array_size(measured->suspects);
        while (place > 0 && score_of(json_array_get(measured->suspects, place - 1)) < score_of(suspect))
            place--;
        json_array_insert(measured->suspects, place, suspect);
    }
}

static void add_notes(MeasuredWaits *measured, const BlameRequest *request)
{
    json_int_t omitted = json_get_integer(measured->reply, "omitted");
    if (omitted > 0)
        strings_add_unique(&measured->notes,
                           "%lld lesser waits for a CPU are left out; a shorter time has room for more", omitted);
    SCOPED(free) char *names = caption_list(&measured->still_waiting, MAX_NAMES_IN_A_NOTE);
    if (measured->still_waiting.count > 0 && !request->cgroups)
        strings_add_unique(&measured->notes,
                           "a wait is measured when it ends, and these had been waiting for seconds at the end: %s",
                           names);
    int64_t step_ns = json_get_integer(measured->reply, "step_ns");
    if (step_ns >= NS_PER_MINUTE && json_array_size(measured->victims) > 0)
        strings_add_unique(&measured->notes, "episodes are told apart to within %s; a shorter time is more precise",
                           duration_format(step_ns).text);
}

static void name_cgroups(const WaitEpisodes *episodes, CgroupNaming *naming)
{
    ARRAY_FOREACH (episode, *episodes) {
        cgroup_naming_add(naming, episode->path, episode->label);
        ARRAY_FOREACH (culprit, episode->culprits)
            if (culprit->path)
                cgroup_naming_add(naming, culprit->path, culprit->label);
    }
}

static int call_waits(const BlameRequest *request, json_t **ret, Error *error)
{
    SCOPED(free) char *since = select_time_text(request->since_ns), *until = select_time_text(request->until_ns);
    json_t *parameters = json_pack("{so s{ss ss sO*}}", "session", json_text(request->session), "select", "since",
                                   since, "until", until, "cgroups", request->cgroups);
    int r = client_call(request->client, "Waits", parameters, ret, error);
    if (r == 0)
        note_add_from_reply(request->daemon_notes, *ret);
    return r;
}

int measured_waits_read(const BlameRequest *request, const json_t *shown, MeasuredWaits *ret, Error *error)
{
    *ret = (MeasuredWaits){.victims = json_array(), .suspects = json_array()};
    if (!session_ever_had(shown, TRAIT_CPU_WAIT))
        return 0;
    SCOPED(wait_episodes_done) WaitEpisodes episodes = {0};
    int r = call_waits(request, &ret->reply, error);
    if (r == 0)
        r = wait_episodes_read(json_object_get(ret->reply, "episodes"), &episodes, error);
    if (r == 0 && session_ever_had_processes(shown))
        r = wait_episodes_add_pids(request, &episodes, error);
    if (r < 0)
        return r;
    ret->since_ns = json_get_integer(ret->reply, "measured_since_ns");
    ret->until_ns = json_get_integer(ret->reply, "measured_until_ns");
    json_to_strings(json_object_get(ret->reply, "still_waiting"), "still_waiting", &ret->still_waiting, NULL);
    ARRAY_FOREACH (episode, episodes)
        episode->still_waiting = episode_is_whole(episode) && strings_contain(&ret->still_waiting, episode->path);

    SCOPED(cgroup_naming_done) CgroupNaming naming = cgroup_naming_copy(request->naming);
    name_cgroups(&episodes, &naming);
    add_victims(ret, &episodes, &naming);
    add_suspects(ret, &episodes, &naming);
    add_notes(ret, request);
    return 0;
}

void measured_waits_done(MeasuredWaits *measured)
{
    json_decref(measured->reply);
    json_decref(measured->victims);
    json_decref(measured->suspects);
    strings_done(&measured->notes);
    strings_done(&measured->still_waiting);
}

char *measured_calm_text(const MeasuredWaits *measured, const CgroupNaming *naming)
{
    const json_t *longest = json_object_get(measured->reply, "longest");
    const char *path = json_get_string(longest, "target");
    double seconds = json_number_value(json_object_get(longest, "seconds"));
    /* Intervals with less than 1% are not in that sum. */
    if (!path || seconds < 0.01 * (double)(measured->until_ns - measured->since_ns) / NS_PER_S)
        return xstrdup("no cgroup waited for a CPU for more than 2% of the time");
    SCOPED(free) char *name = cgroup_naming_name(naming ?: &(CgroupNaming){0}, path, json_get_string(longest, "label"));
    SCOPED(free) char *waited = seconds_text(seconds);
    return xasprintf("the most that any cgroup waited for a CPU was about %s (%s)", waited, name);
}
