#include "client/pyprofiler/follower.h"

#include <poll.h>
#include <sys/socket.h>

#include "client/pyprofiler/offer.h"
#include "lib/clock.h"

/* Children come in bursts, so the search for them slows down with the time since the last. */
#define MIN_SEARCH_NS (5 * NS_PER_MS)
#define MAX_SEARCH_NS (50 * NS_PER_MS)
#define SEARCH_SLOWING 50
/* A process is looked at again after a quarter of its age, within these. Most execute a program at once, or never. */
#define MIN_CHECK_NS (2 * NS_PER_MS)
#define MAX_CHECK_NS (250 * NS_PER_MS)
/* By then the loader has done its work, and a process is no longer new. */
#define LOADING_NS (500 * NS_PER_MS)
#define NEWBORN_NS (50 * NS_PER_MS)

static void offer(ProcessFollower *follower, FamilyMember *member, int64_t age_ns)
{
    SCOPED(offer_done) OpenedOffer opened;
    Error error;
    int r = offer_open(follower->family.proc, member->pid, member->stat.name, &opened, &error);
    /* A child that has just been forked may be about to allow it. */
    bool refused = r < 0 && age_ns >= NEWBORN_NS;
    if (refused && !member->refused)
        unread_add(&follower->unread, member->pid, error.message);
    member->refused |= refused;
    uint64_t hash = 1;
    for (size_t i = 0; i < MAX_OFFERED_IMAGES; i++)
        hash = 31 * hash + opened.message.images[i];
    bool likely = r < 0 || opened.message.named_python || opened.message.images[1];
    if (hash == member->offered && !likely)
        return;
    opened.message.fresh = member->newborn && age_ns < NEWBORN_NS;
    bool sent = offer_send(&opened, follower->sockets.offers);
    member->offered = sent ? hash : 0;
    member->likely_python = likely;
    member->named_python = opened.message.named_python;
}

/* Called as a process leaves the family, or the profile ends. */
static void note_if_unread(ProcessFollower *follower, const FamilyMember *member)
{
    bool had_time = member->next_check_ns - member->began_ns > LOADING_NS;
    if (member->named_python && !member->taken && had_time)
        unread_add(&follower->unread, member->pid,
                   "it does not export the symbols of a 64-bit CPython, as a fully static build or PyPy does not");
}

/* Returns false if the process has ended. */
static bool check(ProcessFollower *follower, FamilyMember *member, int64_t now_ns)
{
    ProcStat before = member->stat;
    if (!proc_stat(follower->family.proc, member->pid, &member->stat) || member->stat.start_time != before.start_time)
        return false;
    /* A child of vfork() shares its parent's memory until then, so the reader does not always notice this itself. */
    bool executed = member->stat.stack_start != before.stack_start && member->stat.state != 'Z';
    if (executed || !member->began_ns) {
        member->newborn &= !member->taken;
        member->began_ns = now_ns;
        member->offered = member->taken = member->refused = false;
    }
    int64_t age_ns = now_ns - member->began_ns;
    bool changed = !member->offered || member->stat.mapped_bytes != before.mapped_bytes;
    if (!member->taken && member->stat.state != 'Z' && (changed || (member->likely_python && age_ns < LOADING_NS)))
        offer(follower, member, age_ns);
    member->next_check_ns = now_ns + MIN(MAX(age_ns / 4, MIN_CHECK_NS), MAX_CHECK_NS);
    return true;
}

int64_t follower_check(ProcessFollower *follower)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (family_grow(&follower->family))
        follower->last_birth_ns = now_ns;
    int64_t next_ns =
        now_ns + MIN(MAX((now_ns - follower->last_birth_ns) / SEARCH_SLOWING, MIN_SEARCH_NS), MAX_SEARCH_NS);
    FamilyPids ended = {0};
    MAP_FOREACH (entry, &follower->family.members) {
        FamilyMember *member = entry->value;
        bool exists = member->next_check_ns > now_ns || check(follower, member, now_ns);
        if (exists) {
            next_ns = MIN(next_ns, member->next_check_ns);
        } else {
            note_if_unread(follower, member);
            ARRAY_PUSH(ended, member->pid);
        }
    }
    ARRAY_FOREACH (pid, ended)
        family_remove(&follower->family, *pid);
    free(ended.items);
    return next_ns;
}

/* The reader may have been misled by what it read, so it learns only of the family. */
static void handle(ProcessFollower *follower, const ReaderMessage *message)
{
    FamilyMember *member = message->pid > 0 ? map_get(&follower->family.members, message->pid) : NULL;
    if (message->kind == READER_WAITS_ON) {
        uint64_t futex = member ? thread_futex(follower->family.proc, message->pid, message->tid) : 0;
        send(follower->sockets.messages, &futex, sizeof(futex), MSG_DONTWAIT | MSG_NOSIGNAL);
    } else if (member && message->kind == READER_TOOK) {
        member->taken = true;
    } else if (member) {
        *member = (FamilyMember){.pid = member->pid, .stat = member->stat};
    }
}

void follower_run(ProcessFollower *follower)
{
    for (int64_t next_ns = 0;;) {
        if (clock_ns(CLOCK_MONOTONIC) >= next_ns)
            next_ns = follower_check(follower);
        struct pollfd watched = {.fd = follower->sockets.messages, .events = POLLIN};
        struct timespec timeout = timespec_from_ns(MAX(next_ns - clock_ns(CLOCK_MONOTONIC), 0));
        if (ppoll(&watched, 1, &timeout, NULL) <= 0)
            continue;
        ReaderMessage message;
        if (recv(watched.fd, &message, sizeof(message), 0) != sizeof(message))
            break;
        handle(follower, &message);
        next_ns = message.kind == READER_LEFT ? 0 : next_ns;
    }
    MAP_FOREACH (entry, &follower->family.members)
        note_if_unread(follower, entry->value);
}
