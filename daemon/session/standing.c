#include "session/standing.h"

#include "lib/log.h"
#include "lib/text.h"
#include "session/admission.h"

#define MIN_RETRY_NS NS_PER_S
#define MAX_RETRY_NS (10 * NS_PER_S)
#define NO_RETRY INT64_MAX

typedef struct {
    char *name;
    json_t *spec;
    Session *session; /* Its latest start, which may have ended. NULL until one succeeds. */
    char *failure;    /* Of the latest attempt, or NULL. */
    int64_t retry_ns; /* Monotonic, or NO_RETRY. */
    int64_t backoff_ns;
} Declaration;

typedef ARRAY(Declaration) Declarations;

struct Standing {
    Sessions *sessions;
    Store *store;
    /* Changing a declaration takes both locks, and reading one takes either. */
    pthread_mutex_t start_lock; /* Taken first, and held while sessions start and stop. */
    pthread_mutex_t lock;
    Declarations declarations;
};

int standing_check(const DaemonContext *daemon, const char *name, json_t *json, Error *error)
{
    SCOPED(session_spec_done) SessionSpec spec = {0};
    SCOPED(host_free) Host *host = NULL;
    SCOPED(choice_done) Choice choice = {0};
    SCOPED(strings_done) Strings notes = {0};
    int r = session_name_check(name, error);
    if (r == 0)
        r = session_spec_read(json, &spec, error);
    if (r < 0)
        return r;
    return admission_choose(daemon, &spec, /* owner */ 0, &host, &choice, &notes, error);
}

Standing *standing_new(Sessions *sessions, Store *store)
{
    Standing *standing = xmemdup(&(Standing){.sessions = sessions, .store = store}, sizeof(*standing));
    pthread_mutex_init(&standing->start_lock, NULL);
    pthread_mutex_init(&standing->lock, NULL);
    return standing;
}

static void declarations_done(Declarations *declarations)
{
    ARRAY_FOREACH (declaration, *declarations) {
        free(declaration->name);
        json_decref(declaration->spec);
        session_unref(declaration->session);
        free(declaration->failure);
    }
    free(declarations->items);
}

void standing_free(Standing *standing)
{
    if (!standing)
        return;
    declarations_done(&standing->declarations);
    free(standing);
}

static Declaration *find_declaration(const Standing *standing, const char *name)
{
    ARRAY_FOREACH (declaration, standing->declarations)
        if (text_equal(declaration->name, name))
            return declaration;
    return NULL;
}

/* Gives the standing session of that name if it is running already. */
static int get_or_start(Standing *standing, const char *name, json_t *spec, Session **ret, Error *error)
{
    ASSERT_LOCKED(&standing->start_lock);
    SCOPED(session_record_done) SessionRecord earlier = {0};
    bool stored = store_find_session(standing->store, name, &earlier);
    if (stored && !earlier.standing)
        return error_set(error, -EEXIST,
                         "a session that a user started has its name; remove that with 'pmuctl delete %s', or choose "
                         "another name in pmud.conf",
                         name);
    *ret = stored ? sessions_get(standing->sessions, name) : NULL;
    if (*ret)
        return 0;
    SessionRequest request = {
        .name = name, .owner = geteuid(), .spec = spec, .standing = true, .earlier = stored ? &earlier : NULL};
    return sessions_start(standing->sessions, &request, ret, error);
}

static int start_declared(Standing *standing, Declaration *declaration, Error *error)
{
    ASSERT_LOCKED(&standing->start_lock);
    Session *session = NULL;
    int r = get_or_start(standing, declaration->name, declaration->spec, &session, error);
    /* Waiting for a pid that does not exist would end with counting whichever process gets it next. */
    bool retries = r < 0 && !(r == ERROR_UNKNOWN_NAME && json_object_get(declaration->spec, "pids"));
    if (r < 0 && !text_equal(declaration->failure, error->message))
        log_error("cannot start session '%s': %s%s", declaration->name, error->message,
                  retries ? " (pmud keeps trying)" : "");

    else if (r < 0)
        log_debug("session '%s' still cannot start: %s", declaration->name, error->message);
    LOCK_SCOPE(&standing->lock);
    session_unref(declaration->session);
    declaration->session = session;
    free(declaration->failure);
    declaration->failure = r < 0 ? xstrdup(error->message) : NULL;
    declaration->backoff_ns = retries ? MIN(MAX(2 * declaration->backoff_ns, MIN_RETRY_NS), MAX_RETRY_NS) : 0;
    declaration->retry_ns = retries ? clock_ns(CLOCK_MONOTONIC) + declaration->backoff_ns : NO_RETRY;
    return r;
}

int standing_restart(Standing *standing, const SessionRecord *record, Session **ret, Error *error)
{
    LOCK_SCOPE(&standing->start_lock);
    Declaration *declaration = find_declaration(standing, record->name);
    if (!declaration)
        return get_or_start(standing, record->name, json_object_get(record->details, "spec"), ret, error);
    int r = start_declared(standing, declaration, error);
    if (r == 0)
        *ret = session_ref(declaration->session);
    return r;
}

static void stop_outdated(Sessions *sessions, Store *store, const json_t *declared)
{
    SCOPED(session_records_done) SessionRecords records = {0};
    store_list_sessions(store, &records);
    ARRAY_FOREACH (record, records) {
        SCOPED(session_record_done) SessionRecord whole = {0};
        const json_t *spec = json_object_get(declared, record->name);
        if (!record->standing || !store_get_session(store, record->id, &whole) ||
            json_equal(spec, json_object_get(whole.details, "spec")))
            continue;
        SCOPED(session_unref) Session *session = sessions_get(sessions, record->name);
        if (session)
            session_stop(session, spec ? "its configuration changed" : "the configuration no longer declares it");
    }
}

/* A declaration that has not changed keeps its session, so that a reload does not show as a problem. */
static void replace_declarations(Standing *standing, json_t *declared)
{
    ASSERT_LOCKED(&standing->start_lock);
    LOCK_SCOPE(&standing->lock);
    Declarations replacements = {0};
    const char *name;
    json_t *spec;
    json_object_foreach (declared, name, spec) {
        Declaration *old = find_declaration(standing, name);
        Declaration replacement = {.name = xstrdup(name), .spec = json_deep_copy(spec), .retry_ns = NO_RETRY};
        if (old && json_equal(old->spec, spec))
            replacement.session = STEAL(old->session);
        ARRAY_PUSH(replacements, replacement);
    }
    declarations_done(&standing->declarations);
    standing->declarations = replacements;
}

void standing_apply(Standing *standing, json_t *declared)
{
    LOCK_SCOPE(&standing->start_lock);
    replace_declarations(standing, declared);
    stop_outdated(standing->sessions, standing->store, declared);
    ARRAY_FOREACH (declaration, standing->declarations)
        start_declared(standing, declaration, &(Error){0});
}

void standing_retry(Standing *standing)
{
    LOCK_SCOPE(&standing->start_lock);
    ARRAY_FOREACH (declaration, standing->declarations)
        if (declaration->retry_ns <= clock_ns(CLOCK_MONOTONIC))
            start_declared(standing, declaration, &(Error){0});
}

bool standing_retry_is_due(Standing *standing)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    LOCK_SCOPE(&standing->lock);
    ARRAY_FOREACH (declaration, standing->declarations)
        if (declaration->retry_ns <= now_ns)
            return true;
    return false;
}

/* NULL if it is doing what its declaration asks. */
static char *describe_problem(const Declaration *declaration)
{
    const char *name = declaration->name;
    if (declaration->failure)
        return xasprintf("session '%s' cannot start: %s%s", name, declaration->failure,
                         declaration->retry_ns == NO_RETRY ? "" : " (pmud keeps trying)");
    if (!declaration->session)
        return xasprintf("session '%s' is still starting", name);
    switch (session_activity(declaration->session)) {
    case ACTIVITY_REOPENING:
        return xasprintf("session '%s' cannot open its counters again; 'pmuctl show %s' says why (pmud keeps trying)",
                         name, name);
    case ACTIVITY_PAUSED:
        return xasprintf("session '%s' is paused; 'pmuctl resume %s' starts it again", name, name);
    case ACTIVITY_STOPPED:
        return xasprintf("session '%s' was stopped; 'pmuctl resume %s' or a reload starts it again", name, name);
    case ACTIVITY_ENDED_ITSELF:
        return xasprintf("session '%s' has ended, since its processes have exited", name);
    case ACTIVITY_RECORDING:
    case ACTIVITY_COMPLETED:
        break;
    }
    return NULL;
}

size_t standing_list_problems(Standing *standing, Strings *problems)
{
    LOCK_SCOPE(&standing->lock);
    size_t recording = 0;
    ARRAY_FOREACH (declaration, standing->declarations) {
        recording += declaration->session && session_activity(declaration->session) == ACTIVITY_RECORDING;
        char *problem = describe_problem(declaration);
        if (problem)
            strings_take_unique(problems, problem);
    }
    return recording;
}
