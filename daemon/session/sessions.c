#include "session/sessions.h"

#include <inttypes.h>

#include "host/process.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/nearest.h"
#include "lib/text.h"

#define MAX_SESSIONS_PER_USER 128
#define MAX_SESSIONS 512
/* The owner of a slot that only reserves the name of a session being deleted. */
#define NOBODY ((uid_t)-1)

/* Reserves a name and a place under the limits. It is taken before the counters open, which may take long. */
typedef struct {
    char *name; /* NULL for a session that is only watched. */
    uid_t owner;
    Session *session; /* NULL while it starts, or while its name is being deleted. */
    const FrameQueue *sole_frame_queue;
} Slot;

struct Sessions {
    const DaemonContext *daemon;
    pthread_mutex_t lock; /* Guards the slots. Never held while waiting for a running session. */
    ARRAY(Slot *) slots;  /* Oldest first. */
    int64_t last_number;
    bool shut_down;

    pthread_mutex_t suspension_lock; /* Taken before `lock`, and held while standing sessions are told. */
    unsigned reservations;
    int64_t suspended_until_ns; /* Monotonic. */
};

Sessions *sessions_new(const DaemonContext *daemon)
{
    Sessions *sessions = xcalloc(1, sizeof(*sessions));
    sessions->daemon = daemon;
    pthread_mutex_init(&sessions->lock, NULL);
    pthread_mutex_init(&sessions->suspension_lock, NULL);
    return sessions;
}

/* Returns the slot's reference to its session. */
static Session *remove_slot(Sessions *sessions, Slot *slot)
{
    ASSERT_LOCKED(&sessions->lock);
    ARRAY_REMOVE(sessions->slots, slot);
    Session *session = slot->session;
    free(slot->name);
    free(slot);
    return session;
}

static void remove_ended(Sessions *sessions)
{
    ASSERT_LOCKED(&sessions->lock);
    for (size_t i = sessions->slots.count; i-- > 0;) {
        Slot *slot = sessions->slots.items[i];
        if (slot->session && session_has_ended(slot->session))
            session_unref(remove_slot(sessions, slot));
    }
}

static Session *any_session(Sessions *sessions)
{
    LOCK_SCOPE(&sessions->lock);
    sessions->shut_down = true;
    remove_ended(sessions);
    ARRAY_FOREACH (slot, sessions->slots)
        if ((*slot)->session)
            return session_ref((*slot)->session);
    return NULL;
}

void sessions_shut_down(Sessions *sessions)
{
    for (;;) {
        SCOPED(session_unref) Session *session = any_session(sessions);
        if (!session)
            return;
        session_stop(session, "pmud was stopped");
    }
}

void sessions_free(Sessions *sessions)
{
    if (!sessions)
        return;
    sessions_shut_down(sessions);
    free(sessions->slots.items);
    free(sessions);
}

static Slot *find_slot(Sessions *sessions, const char *name)
{
    ASSERT_LOCKED(&sessions->lock);
    ARRAY_FOREACH (slot, sessions->slots)
        if (text_equal((*slot)->name, name))
            return *slot;
    return NULL;
}

static bool is_stored(const Sessions *sessions, const char *name)
{
    SCOPED(session_record_done) SessionRecord record = {0};
    return store_find_session(sessions->daemon->store, name, &record);
}

static char *make_up_name(Sessions *sessions)
{
    ASSERT_LOCKED(&sessions->lock);
    if (sessions->last_number == 0) {
        SCOPED(session_records_done) SessionRecords records = {0};
        store_list_sessions(sessions->daemon->store, &records);
        sessions->last_number = records.count;
    }
    for (;;) {
        SCOPED(free) char *name = xasprintf("session-%" PRId64, ++sessions->last_number);
        if (!find_slot(sessions, name) && !is_stored(sessions, name))
            return STEAL(name);
    }
}

static int take_slot(Sessions *sessions, const SessionRequest *request, bool stored, Slot **ret, Error *error)
{
    LOCK_SCOPE(&sessions->lock);
    remove_ended(sessions);
    if (sessions->shut_down)
        return error_set(error, -ESHUTDOWN, "pmud is stopping");

    size_t owned = 0;
    ARRAY_FOREACH (slot, sessions->slots)
        owned += (*slot)->owner == request->owner;
    if (owned >= MAX_SESSIONS_PER_USER && request->owner != NOBODY)
        return error_set(error, ERROR_LIMIT, "a user may have %d sessions running at once; stop one first",
                         MAX_SESSIONS_PER_USER);
    if (sessions->slots.count >= MAX_SESSIONS && !caller_is_exempt_from_total(request->owner, owned) &&
        request->owner != NOBODY)
        return error_set(error, ERROR_LIMIT, "pmud runs %d sessions at once; stop one first", MAX_SESSIONS);

    const char *name = request->name;
    if (name && (find_slot(sessions, name) || (!request->earlier && is_stored(sessions, name))))
        return error_set(error, ERROR_USAGE, "there is already a session '%s'; choose another name, or delete that one",
                         name);
    Slot slot = {.name = xstrdup(name), .owner = request->owner};
    if (stored && !name)
        slot.name = make_up_name(sessions);
    *ret = *ARRAY_PUSH(sessions->slots, (Slot *)xmemdup(&slot, sizeof(slot)));
    return 0;
}

/* Gives the slot up if there is no session. */
static void fill_slot(Sessions *sessions, Slot *slot, Session *session, const FrameQueue *sole_frame_queue)
{
    LOCK_SCOPE(&sessions->lock);
    slot->session = session ? session_ref(session) : NULL;
    slot->sole_frame_queue = sole_frame_queue;
    if (!session)
        remove_slot(sessions, slot);
}

/* The running standing session at this place among them, with a reference, or NULL. */
static Session *standing_session(Sessions *sessions, size_t index)
{
    LOCK_SCOPE(&sessions->lock);
    ARRAY_FOREACH (slot, sessions->slots) {
        if (!(*slot)->session || !session_identity((*slot)->session)->standing)
            continue;
        if (index == 0)
            return session_ref((*slot)->session);
        index--;
    }
    return NULL;
}

void sessions_reserve_hardware(Sessions *sessions, int reservations, int64_t length_ns)
{
    LOCK_SCOPE(&sessions->suspension_lock);
    assert(reservations >= 0 || sessions->reservations >= (unsigned)-reservations);
    sessions->reservations += reservations;
    sessions->suspended_until_ns = MAX(sessions->suspended_until_ns, clock_ns(CLOCK_MONOTONIC) + length_ns);
    for (size_t i = 0;; i++) {
        SCOPED(session_unref) Session *session = standing_session(sessions, i);
        if (!session)
            return;
        session_suspend_hardware(session, sessions->reservations > 0 ? INT64_MAX : sessions->suspended_until_ns);
    }
}

int sessions_start(Sessions *sessions, const SessionRequest *request, Session **ret, Error *error)
{
    if (!request->standing && store_users_full(sessions->daemon->store))
        return error_set(error, ERROR_LIMIT, USERS_FULL_MESSAGE);
    Slot *slot = NULL;
    if (request->name && session_name_check(request->name, error) < 0)
        return ERROR_USAGE;
    if (request->name && sessions->daemon->is_scratch)
        return error_set(error, -EROFS, "session '%s' could not be kept; give --db FILE, or set $XDG_STATE_HOME",
                         request->name);
    /* Commands of all users read this session by default. */
    if (text_equal(request->name, STANDING_SESSION) && !user_has_our_rights(request->owner))
        return error_set(error, ERROR_DENIED, "only root may call a session '%s'", STANDING_SESSION);
    int r = take_slot(sessions, request, /* stored */ true, &slot, error);
    if (r < 0)
        return r;
    SessionRequest named = *request;
    named.name = slot->name;
    r = session_start(sessions->daemon, &named, ret, error);
    fill_slot(sessions, slot, r < 0 ? NULL : *ret, NULL);
    if (r == 0 && request->standing)
        sessions_reserve_hardware(sessions, 0, 0); /* A suspension that is under way applies to it too. */
    return r;
}

Session *sessions_get(Sessions *sessions, const char *name)
{
    LOCK_SCOPE(&sessions->lock);
    remove_ended(sessions);
    const Slot *slot = find_slot(sessions, name);
    return slot && slot->session ? session_ref(slot->session) : NULL;
}

int sessions_find(Sessions *sessions, const char *name, SessionRecord *ret, Error *error)
{
    Store *store = sessions->daemon->store;
    if (store && store_find_session(store, name, ret))
        return 0;
    SCOPED(session_records_done) SessionRecords records = {0};
    if (store)
        store_list_sessions(store, &records);
    Nearest nearest = {.typed = name, .lister = "pmuctl list"};
    ARRAY_FOREACH (record, records)
        nearest_offer(&nearest, record->name);
    return nearest_error(&nearest, "session", error);
}

static int require_owner(const SessionRecord *record, const Caller *caller, Error *error)
{
    if (caller->uid == 0 || caller->uid == record->owner)
        return 0;
    return error_set(error, ERROR_DENIED, "session '%s' is not yours; only its owner or root may change it",
                     record->name);
}

int sessions_find_own(Sessions *sessions, const Caller *caller, const char *name, SessionRecord *ret, Error *error)
{
    int r = sessions_find(sessions, name, ret, error);
    if (r < 0)
        return r;
    return require_owner(ret, caller, error);
}

static int not_running(const SessionRecord *record, Error *error)
{
    return error_set(error, -ESHUTDOWN, "session '%s' is not running; 'pmuctl query %s' shows what it recorded",
                     record->name, record->name);
}

int sessions_get_own(Sessions *sessions, const Caller *caller, const char *name, Session **ret, Error *error)
{
    SCOPED(session_unref) Session *session = sessions_get(sessions, name);
    if (!session) {
        SCOPED(session_record_done) SessionRecord record = {0};
        int r = sessions_find_own(sessions, caller, name, &record, error);
        if (r < 0)
            return r;
        session = sessions_get(sessions, record.name);
        if (!session)
            return not_running(&record, error);
    }
    int r = require_owner(session_identity(session), caller, error);
    if (r == 0)
        *ret = STEAL(session);
    return r;
}

int sessions_delete(Sessions *sessions, const SessionRecord *record, Error *error)
{
    /* Holding the name keeps a standing session from starting again while its data goes. */
    Slot *slot = NULL;
    SessionRequest request = {.name = record->name, .owner = NOBODY, .earlier = record};
    int r = take_slot(sessions, &request, /* stored */ true, &slot, error);
    if (r == ERROR_USAGE)
        return error_set(error, -EBUSY, "session '%s' is running; stop it first", record->name);
    if (r < 0)
        return r;
    r = store_delete_session(sessions->daemon->store, record->id, error);
    fill_slot(sessions, slot, NULL, NULL);
    return r;
}

void sessions_list_stuck(Sessions *sessions, int64_t timeout_ns, Strings *problems)
{
    LOCK_SCOPE(&sessions->lock);
    ARRAY_FOREACH (slot, sessions->slots)
        if ((*slot)->name && (*slot)->session && session_is_stuck((*slot)->session, timeout_ns))
            strings_add_unique(problems, "session '%s' is stuck: it has stopped ticking", (*slot)->name);
}

json_t *sessions_describe(Sessions *sessions, const SessionRecord *record)
{
    SCOPED(session_unref) Session *session = sessions_get(sessions, record->name);
    if (!session)
        return session_record_describe(record);
    /* A session saved as stopped is about to end. Wait for that, since a caller who sees it stopped may delete it at
     * once. */
    return session_is_live(record->state) ? session_describe_as_saved(session, record) : session_describe(session);
}

static int follow_new(Sessions *sessions, const Caller *caller, json_t *spec, FrameQueue **ret, Strings *notes,
                      Error *error)
{
    log_debug("a live view of uid %u follows no running session, so it gets its own", caller->uid);
    SessionRequest request = {.owner = caller->uid, .spec = spec};
    Slot *slot = NULL;
    int r = take_slot(sessions, &request, /* stored */ false, &slot, error);
    if (r < 0)
        return r;
    SCOPED(session_unref) Session *session = NULL;
    r = session_start(sessions->daemon, &request, &session, error);
    if (r == 0)
        r = session_follow(session, caller->uid, ret, notes, error);
    fill_slot(sessions, slot, r < 0 ? NULL : session, r < 0 ? NULL : *ret);
    return r;
}

int sessions_follow(Sessions *sessions, const Caller *caller, const char *name, json_t *spec, json_t *fallback,
                    FrameQueue **ret, Strings *notes, Error *error)
{
    if (name && spec)
        return error_set(error, ERROR_USAGE, "session '%s' has its own targets and interval; give one or the other",
                         name);
    SCOPED(session_unref) Session *session = name ? sessions_get(sessions, name) : NULL;
    if (session)
        return session_follow(session, caller->uid, ret, notes, error);
    if (!name)
        return follow_new(sessions, caller, spec ?: fallback, ret, notes, error);
    SCOPED(session_record_done) SessionRecord record = {0};
    int r = sessions_find(sessions, name, &record, error);
    if (r < 0)
        return r;
    return not_running(&record, error);
}

static Session *remove_watched(Sessions *sessions, const FrameQueue *frame_queue)
{
    LOCK_SCOPE(&sessions->lock);
    remove_ended(sessions);
    ARRAY_FOREACH (slot, sessions->slots)
        if ((*slot)->sole_frame_queue == frame_queue)
            return remove_slot(sessions, *slot);
    return NULL;
}

void sessions_unfollow(Sessions *sessions, FrameQueue *frame_queue)
{
    if (!frame_queue)
        return;
    frame_queue_close(frame_queue);
    session_unref(remove_watched(sessions, frame_queue));
    frame_queue_unref(frame_queue);
}
