#include "api/session_choice.h"

#include <inttypes.h>

#include "api/reply_writer.h"
#include "host/process.h"
#include "lib/log.h"
#include "lib/text.h"
#include "lib/timestamp.h"
#include "query/match.h"
#include "store/profiles.h"

/* Trying one reads the store, and a user may have thousands. */
#define MAX_EARLIER_SESSIONS 100

typedef enum {
    RANK_LATEST,
    RANK_OWN_LIVE,
    RANK_SYSTEM,
    RANK_STANDING,
    RANK_EARLIER,
    RANK_NONE,
} SessionRank;

typedef struct {
    const SessionRecord *brief;
    SessionRank rank;
} SessionCandidate;

typedef struct {
    SessionRecords records;
    const SessionRecord *latest; /* NULL if the caller has none. */
    ARRAY(SessionCandidate) ranked;
} SessionCandidates;

static void candidates_done(SessionCandidates *candidates)
{
    session_records_done(&candidates->records);
    free(candidates->ranked.items);
}

DEFINE_SCOPED_VALUE(SessionCandidates, candidates_done)

static bool is_own(const SessionRecord *record, const Caller *caller)
{
    return record->owner == caller->uid && !record->standing;
}

static SessionRank rank_of(const SessionRecord *record, const SessionRecord *latest, const Caller *caller)
{
    if (record == latest)
        return RANK_LATEST;
    if (is_own(record, caller))
        return session_is_live(record->state) ? RANK_OWN_LIVE : RANK_EARLIER;
    if (text_equal(record->name, STANDING_SESSION))
        return RANK_SYSTEM;
    return record->standing ? RANK_STANDING : RANK_NONE;
}

static void list_candidates(const Call *call, SessionCandidates *candidates)
{
    store_list_sessions(call->daemon->store, &candidates->records);
    ARRAY_FOREACH (record, candidates->records)
        if (is_own(record, &call->caller))
            candidates->latest = record;
    for (SessionRank rank = 0; rank < RANK_NONE; rank++) {
        size_t room = rank == RANK_EARLIER ? MAX_EARLIER_SESSIONS : SIZE_MAX;
        for (size_t i = candidates->records.count; room > 0 && i > 0; i--) {
            const SessionRecord *record = &candidates->records.items[i - 1];
            if (rank_of(record, candidates->latest, &call->caller) != rank)
                continue;
            ARRAY_PUSH(candidates->ranked, (SessionCandidate){record, rank});
            room--;
        }
    }
}

static int stop_at_block(void *context, const ProfileBlock *block)
{
    (void)context, (void)block;
    return -ECANCELED;
}

static bool has_readable_profile(const Call *call, const SessionRecord *record)
{
    if (record->owner != call->caller.uid && !user_has_our_rights(call->caller.uid))
        return false;
    if (json_get_bool(json_object_get(record->details, "spec"), "profile"))
        return true;
    /* A Python program adds its own. */
    ProfileScan scan = {.session = record->id, .until_ns = INT64_MAX, .visit = stop_at_block};
    Error ignored;
    return store_scan_profile(call->daemon->store, &scan, &ignored) != -ENODATA;
}

static bool is_among(const Call *call, const SessionRecord *record, SessionRank rank, Among among)
{
    switch (among) {
    case AMONG_ALL:
        return true;
    case AMONG_PROFILED:
        return has_readable_profile(call, record);
    case AMONG_LIVE:
        return session_is_live(record->state) && rank <= RANK_SYSTEM;
    case AMONG_OWN_LIVE:
        return session_is_live(record->state) && rank < RANK_SYSTEM;
    case AMONG_OWN_PAUSED:
        return record->state == SESSION_PAUSED && rank < RANK_SYSTEM;
    default:
        return rank == RANK_LATEST;
    }
}

static const char *why_not_among(const SessionRecord *record, Among among)
{
    if (among == AMONG_PROFILED)
        return "has no profile";
    return session_is_live(record->state) ? "is not paused" : "has ended";
}

static const char *why_no_match(const SessionRecord *record, Match match)
{
    if (match.content != HAS_NAMES)
        return match.content == HAS_NOTHING ? "has no such mark" : "did not count what was asked for";
    if (match.is_too_brief && match.distance_ns == 0)
        return "is of one command, which began later";
    return record->ended_ns ? "did not run at that time" : "has nothing for that time";
}

typedef struct {
    const SessionRecord *brief; /* NULL if no candidate is among those that the need allows. */
    const char *why_not_latest;
} SessionVerdict;

static int judge(Call *call, const SessionCandidates *candidates, SessionNeed need, SessionVerdict *verdict,
                 Error *error)
{
    Store *store = call->daemon->store;
    bool compares = candidates->ranked.count > 1 && need.selection;
    if (compares || need.among == AMONG_PROFILED)
        store_sync(store, NULL); /* On a full disk, what is stored still decides. */
    /* A profile has its own cgroups and no events, so only its time counts. */
    Selection times = {0};
    if (compares && need.among == AMONG_PROFILED) {
        times = (Selection){.since = need.selection->since, .until = need.selection->until};
        need.selection = &times;
    }
    ReplyWriter reply_writer = reply_writer_for(call);
    Match best = {.content = HAS_NOTHING};
    for (size_t i = 0; i < candidates->ranked.count && !match_is_whole(best); i++) {
        const SessionCandidate *candidate = &candidates->ranked.items[i];
        SCOPED(session_record_done) SessionRecord record = {0};
        bool exists = store_get_session(store, candidate->brief->id, &record);
        if (!exists)
            continue;
        bool allowed = is_among(call, &record, candidate->rank, need.among);
        Match match = {.content = HAS_NAMES};
        int r = 0;
        if (allowed && compares)
            r = match_session(store, &record, need.selection, &reply_writer, &match, error);
        if (r < 0)
            return r;
        log_debug("choosing a session: '%s' is %s, has %d of %d things asked for, and is %" PRId64 " ns from the range",
                  record.name, allowed ? "eligible" : "not eligible", match.content, HAS_NAMES, match.distance_ns);
        if (candidate->rank == RANK_LATEST)
            verdict->why_not_latest = allowed ? why_no_match(&record, match) : why_not_among(&record, need.among);
        if (allowed && (!verdict->brief || match_is_better(match, best))) {
            verdict->brief = candidate->brief;
            best = match;
        }
    }
    return 0;
}

static void say_which(const SessionCandidates *candidates, SessionNeed need, SessionVerdict verdict, Strings *notes)
{
    const SessionRecord *chosen = verdict.brief, *latest = candidates->latest;
    bool had_choice = candidates->ranked.count > 1;
    if (latest && chosen != latest)
        strings_add_unique(notes, "using session '%s', since your latest, '%s', %s", chosen->name, latest->name,
                           verdict.why_not_latest ?: "was deleted");
    else if (!latest && (had_choice || !need.selection))
        strings_add_unique(notes, "using session '%s'", chosen->name);
    else if (had_choice && need.announce && chosen->ended_ns)
        strings_add_unique(notes, "using your latest session, '%s', which ran from %s to %s", chosen->name,
                           timestamp_format(chosen->started_ns).text, timestamp_format(chosen->ended_ns).text);
    else if (had_choice && need.announce)
        strings_add_unique(notes, "using your latest session, '%s', which began at %s", chosen->name,
                           timestamp_format(chosen->started_ns).text);

    if (need.among == AMONG_LATEST && !session_is_live(chosen->state) && had_choice &&
        candidates->ranked.items[1].rank == RANK_OWN_LIVE)
        strings_add_unique(notes, "your latest session, '%s', had ended already; '%s' goes on", chosen->name,
                           candidates->ranked.items[1].brief->name);
}

int call_find_session(Call *call, const char *name, SessionNeed need, SessionRecord *ret, Strings *notes, Error *error)
{
    if (name)
        return sessions_find(call->daemon->sessions, name, ret, error);
    SCOPED(candidates_done) SessionCandidates candidates = {0};
    list_candidates(call, &candidates);
    SessionVerdict verdict = {0};
    int r = judge(call, &candidates, need, &verdict, error);
    if (r < 0)
        return r;
    if (verdict.brief && notes)
        say_which(&candidates, need, verdict, notes);

    const SessionRecord *chosen = verdict.brief ?: candidates.latest;
    if (!chosen && need.among == AMONG_PROFILED && candidates.ranked.count > 0)
        chosen = candidates.ranked.items[0].brief;
    bool found = false;
    if (chosen)
        found = store_get_session(call->daemon->store, chosen->id, ret);
    if (found)
        return 0;
    return error_set(error, ERROR_UNKNOWN_NAME, "you have no session; %s",
                     candidates.records.count > 0 ? "name one that 'pmuctl list' shows" : "'pmuctl start' begins one");
}

int call_get_own_session(Call *call, const char *name, Among among, Session **ret, Strings *notes, Error *error)
{
    SCOPED(session_record_done) SessionRecord record = {0};
    int r = 0;
    if (!name)
        r = call_find_session(call, NULL, (SessionNeed){.among = among}, &record, notes, error);
    if (r < 0)
        return r;
    return sessions_get_own(call->daemon->sessions, &call->caller, name ?: record.name, ret, error);
}

int call_select_by_cgroup(Call *call, Selection *ret_selection, SessionRecord *ret_session, Error *error)
{
    const char *name = json_get_string(call->parameters, "session");
    int r = selection_from_json(json_object_get(call->parameters, "select"), ret_selection, error);
    if (r < 0)
        return r;
    ret_selection->has_by = true;
    ret_selection->by = SCOPE_CGROUP;
    return call_find_session(call, name, (SessionNeed){.among = AMONG_ALL, .selection = ret_selection}, ret_session,
                             /* notes */ NULL, error);
}
