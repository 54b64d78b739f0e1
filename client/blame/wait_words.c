#include "client/blame/wait_words.h"

#include "client/display/captions.h"
#include "lib/text.h"

#define MAX_CULPRITS_IN_A_HEADLINE 3
#define MIN_SHARE_IN_A_HEADLINE 0.1
#define MAX_COMMANDS 2
#define MIN_SECONDS_BEFORE 2

static char *processes_text(const json_t *part)
{
    if (json_get_integer(part, "pid"))
        return xasprintf(", pid %lld", json_get_integer(part, "pid"));
    if (json_get_integer(part, "processes"))
        return xasprintf(", %lld processes", json_get_integer(part, "processes"));
    SCOPED(strings_done) Strings pids = {0};
    size_t i;
    const json_t *pid;
    json_array_foreach (json_object_get(part, "pids"), i, pid)
        strings_add_unique(&pids, "%lld", json_integer_value(pid));
    SCOPED(free) char *list = strings_join(&pids, ", ");
    return pids.count > 0 ? xasprintf(", pids %s", list) : xstrdup("");
}

/* Such as " (gzip, pid 4121)", or nothing. */
static char *commands_text(const WaitCulprit *culprit)
{
    if (culprit->commands.count == 0)
        return xstrdup("");
    Strings others = {.items = culprit->commands.items + 1, .count = culprit->commands.count - 1};
    SCOPED(free) char *rest = caption_list(&others, MAX_COMMANDS - 1);
    SCOPED(free) char *which = processes_text(culprit->largest);
    return xasprintf(" (%s%s%s%s)", culprit->commands.items[0], which, !*rest ? "" : *which ? "; " : ", ", rest);
}

static char *quota_text(const WaitEpisode *episode, const WaitCulprit *culprit, const char *name)
{
    if (!culprit->path)
        return xstrdup("held back by a CPU quota");
    if (text_equal(culprit->path, episode->path))
        return xstrdup("held back by its own CPU quota");
    return xasprintf("held back by the CPU quota of %s", name);
}

char *wait_culprit_text(const WaitEpisode *episode, const WaitCulprit *culprit, const CgroupNaming *naming)
{
    SCOPED(free) char *name = culprit->path ? cgroup_naming_name(naming, culprit->path, culprit->label) : NULL;
    SCOPED(free) char *commands = commands_text(culprit);
    switch (culprit->cause) {
    case WAIT_CGROUP:
        if (!name)
            return xstrdup("behind other cgroups, each too small to name");
        return xasprintf("behind %s%s%s", culprit->below ? "short-lived or small cgroups in " : "", name, commands);
    case WAIT_SELF:
        if (name && !text_equal(culprit->path, episode->path))
            return xasprintf("behind its own %s%s", name, commands);
        return xasprintf("behind its own threads%s", commands);
    case WAIT_QUOTA:
        return quota_text(episode, culprit, name);
    case WAIT_KERNEL:
        if (culprit->commands.count == 1 && text_equal(culprit->commands.items[0], IDLE_COMMAND))
            return xstrdup("while an idle CPU woke");
        return xasprintf("behind the kernel's threads%s", commands);
    case WAIT_STEAL:
        return xstrdup("while the hypervisor had the CPU");
    default:
        return xstrdup("unattributed");
    }
}

static char *culprits_text(const WaitEpisode *episode, const CgroupNaming *naming)
{
    SCOPED(strings_done) Strings clauses = {0};
    ARRAY_FOREACH (culprit, episode->culprits) {
        double share = culprit->seconds / episode->waited;
        if (clauses.count == MAX_CULPRITS_IN_A_HEADLINE || (clauses.count > 0 && share < MIN_SHARE_IN_A_HEADLINE))
            break;
        SCOPED(free) char *text = wait_culprit_text(episode, culprit, naming);
        strings_add_unique(&clauses, "%.0f%% %s", 100 * share, text);
    }
    return strings_join(&clauses, ", ");
}

bool episode_is_chronic(const WaitEpisode *episode)
{
    double seconds = json_number_value(json_object_get(episode->json, "seconds_before"));
    double waited = json_number_value(json_object_get(episode->json, "waited_seconds_before"));
    return !episode_is_whole(episode) && seconds >= MIN_SECONDS_BEFORE &&
           waited / seconds >= episode->waited / episode->seconds * 3 / 4;
}

static char *context_text(const WaitEpisode *episode)
{
    SCOPED(free) char *rise = NULL;
    if (episode_use_rose(episode))
        rise = xasprintf(" Its own CPU use rose from %.2f to %.2f CPUs.", episode->use_before, episode->use);
    return xasprintf("%s%s%s%s%s%s", episode->waited > episode->seconds ? " That is the sum over its threads." : "",
                     episode->still_waiting ? " A long wait had yet to end, and is not in that." : "", rise ?: "",
                     episode_is_chronic(episode) ? " It waited as much before." : "",
                     text_equal(json_get_string(episode->json, "quality"), quality_names[QUALITY_EXACT])
                         ? ""
                         : " Part of that time was not measured.",
                     json_get_bool(episode->json, "gone") ? " It has since gone." : "");
}

char *wait_predicate(const WaitEpisode *episode, const CgroupNaming *naming)
{
    SCOPED(free) char *times = times_text(episode->since_ns, episode->until_ns);
    SCOPED(free) char *end = time_text(episode->until_ns);
    if (episode->culprits.count == 0 && episode->still_waiting)
        return xasprintf("had been waiting for a CPU for seconds at %s. That wait is measured only when it ends.", end);
    if (episode->culprits.count == 0)
        return xasprintf("did not wait for a CPU %s.", times);
    SCOPED(free) char *culprits = culprits_text(episode, naming), *context = context_text(episode);
    SCOPED(free) char *waited = seconds_text(episode->waited);
    bool by_itself = episode_is_mostly(episode, WAIT_SELF) && !episode_is_whole(episode);
    return xasprintf("%swaited %s for a CPU %s: %s.%s", by_itself ? "slowed itself down. It " : "", waited, times,
                     culprits, context);
}
