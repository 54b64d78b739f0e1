/* Two cgroups that share a CPU each wait behind the other. Both episodes are true, but one of them is the news. The
 * other one is that of the cgroup whose use rose then or, if that does not tell, of the one that uses clearly more. It
 * ranks after all others. That cgroup is called a culprit, unless it is much the smaller of the two. */
#include "client/blame/wait_episode.h"

#include <math.h>

#include "lib/ancestor.h"
#include "lib/text.h"
#include "proto/interface.h"

#define MIN_COMMAND_SHARE 0.15
#define MIN_CULPRIT_SHARE 0.1
#define MIN_USE_RISE 0.1
#define MIN_USE_RATIO 1.5
#define MIN_WAIT_RATIO 2

static double number_of(const json_t *object, const char *key)
{
    return json_is_number(json_object_get(object, key)) ? json_number_value(json_object_get(object, key)) : NAN;
}

static WaitCulprit *find_culprit(WaitEpisode *episode, WaitCause cause, json_t *part)
{
    const char *path = json_get_string(part, "target");
    bool below = json_get_bool(part, "below");
    ARRAY_FOREACH (culprit, episode->culprits)
        if (culprit->cause == cause && culprit->below == below && text_equal(culprit->path, path))
            return culprit;
    return ARRAY_PUSH(episode->culprits, (WaitCulprit){cause, path, .below = below, .largest = part});
}

static int compare_culprits(const void *left, const void *right)
{
    const WaitCulprit *a = left, *b = right;
    return ORDER(b->seconds, a->seconds);
}

/* A kind that a later release has added is none that this one can name. */
static WaitCause cause_of(const json_t *part)
{
    WaitCause cause = 0;
    while (cause < WAIT_UNATTRIBUTED && !text_equal(wait_cause_names[cause], json_get_string(part, "kind")))
        cause++;
    return cause;
}

static void sum_parts(WaitEpisode *episode)
{
    size_t i;
    json_t *part, *parts = json_object_get(episode->json, "behind");
    json_array_foreach (parts, i, part) {
        WaitCulprit *culprit = find_culprit(episode, cause_of(part), part);
        culprit->label = culprit->label ?: json_get_string(part, "label");
        culprit->seconds += json_number_value(json_object_get(part, "seconds"));
        culprit->seconds_before += json_number_value(json_object_get(part, "seconds_before"));
    }
    json_array_foreach (parts, i, part) {
        WaitCulprit *culprit = find_culprit(episode, cause_of(part), part);
        const char *command = json_get_string(part, "command");
        if (!command || !(number_of(part, "seconds") >= MIN_COMMAND_SHARE * culprit->seconds))
            continue;
        if (culprit->commands.count == 0)
            culprit->largest = part;
        strings_add(&culprit->commands, command);
    }
    if (episode->culprits.count > 1)
        qsort(episode->culprits.items, episode->culprits.count, sizeof(WaitCulprit), compare_culprits);
}

bool episode_is_mostly(const WaitEpisode *episode, WaitCause cause)
{
    return episode->culprits.count > 0 && episode->culprits.items->cause == cause;
}

bool episode_use_rose(const WaitEpisode *episode)
{
    return episode->use >= episode->use_before + MIN_USE_RISE && episode->use >= MIN_USE_RATIO * episode->use_before;
}

static bool is_behind(const WaitEpisode *victim, const char *path)
{
    ARRAY_FOREACH (culprit, victim->culprits) {
        const char *rest = culprit->path ? text_after(path, culprit->path) : NULL;
        if (culprit->cause == WAIT_CGROUP && culprit->seconds >= MIN_CULPRIT_SHARE * victim->waited && rest &&
            (!*rest || (culprit->below && *rest == '/')))
            return true;
    }
    return false;
}

/* One with waits and no use stands for short-lived cgroups below it. */
static bool is_newcomer(const WaitEpisode *episode)
{
    return episode_use_rose(episode) || (episode->use == 0 && episode->use_before == 0);
}

/* Its use stayed as it was, and yet its wait rose, for a cause that is neither its own threads nor that cgroup. */
static bool is_held_up_by_a_third(const WaitEpisode *episode, const WaitEpisode *other)
{
    const WaitCulprit *first = episode_first_culprit(episode);
    double share_before =
        number_of(episode->json, "waited_seconds_before") / number_of(episode->json, "seconds_before");
    return first && first->cause != WAIT_SELF && !text_equal(first->path, other->path) && !is_newcomer(episode) &&
           episode->waited / episode->seconds >= MIN_WAIT_RATIO * share_before;
}

static bool holds_up(const WaitEpisode *culprit, const WaitEpisode *victim)
{
    if (text_equal(culprit->path, victim->path) || culprit->since_ns >= victim->until_ns ||
        victim->since_ns >= culprit->until_ns || !is_behind(victim, culprit->path))
        return false;
    /* Whatever has no cgroup of its own waits a little behind any busy service. */
    if (path_is_root(victim->path) && episode_is_mostly(culprit, WAIT_SELF))
        return false;
    if (is_held_up_by_a_third(culprit, victim))
        return false;
    if (is_newcomer(culprit) != is_newcomer(victim))
        return is_newcomer(culprit);
    return culprit->use > 0 && culprit->use >= MIN_USE_RATIO * victim->use;
}

static int tier_of(const WaitEpisode *episode)
{
    if (episode_is_whole(episode))
        return 0;
    if (episode->holds_others_up)
        return 3 + episode->is_culprit;
    return path_is_root(episode->path) ? 2 : 1;
}

static int compare_episodes(const void *left, const void *right)
{
    const WaitEpisode *a = left, *b = right;
    int order = tier_of(a) - tier_of(b) ?: ORDER(b->waited, a->waited);
    return order ?: strcmp(a->path, b->path) ?: ORDER(a->since_ns, b->since_ns);
}

int wait_episodes_read(json_t *list, WaitEpisodes *ret, Error *error)
{
    size_t i;
    json_t *json;
    json_array_foreach (list, i, json) {
        WaitEpisode episode = {.json = json,
                               .path = json_get_string(json, "target"),
                               .label = json_get_string(json, "label"),
                               .since_ns = json_get_integer(json, "since_ns"),
                               .until_ns = json_get_integer(json, "until_ns"),
                               .seconds = number_of(json, "seconds"),
                               .waited = number_of(json, "waited_seconds")};
        if (!episode.path || !(episode.seconds >= 0 && episode.waited >= 0))
            return interface_malformed(error, "an episode lacks its cgroup or its times");
        episode.use = number_of(json, "ran_seconds") / episode.seconds;
        episode.use_before = number_of(json, "cpus_before");
        sum_parts(ARRAY_PUSH(*ret, episode));
    }
    ARRAY_FOREACH (culprit, *ret) {
        ARRAY_FOREACH (victim, *ret) {
            if (episode_is_whole(culprit) || !holds_up(culprit, victim))
                continue;
            culprit->holds_others_up = true;
            culprit->is_culprit |= MIN_USE_RATIO * culprit->use >= victim->use;
        }
    }
    if (ret->count > 1)
        qsort(ret->items, ret->count, sizeof(WaitEpisode), compare_episodes);
    return 0;
}

void wait_episodes_done(WaitEpisodes *episodes)
{
    ARRAY_FOREACH (episode, *episodes) {
        ARRAY_FOREACH (culprit, episode->culprits)
            strings_done(&culprit->commands);
        free(episode->culprits.items);
    }
    free(episodes->items);
}
