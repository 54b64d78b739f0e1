#include "client/measure/rounds.h"

#include <sys/random.h>

#include "client/display/quantity.h"
#include "client/display/terminal.h"
#include "client/measure/gate.h"
#include "client/measure/headline.h"
#include "lib/clock.h"
#include "lib/text.h"

/* A look reads all runs so far, so it takes one each time that they have grown by a tenth. */
#define LOOKS_APART 10
#define TERMINAL_PROGRESS_NS (100 * NS_PER_MS)
#define LOG_PROGRESS_NS (10 * NS_PER_S)

typedef struct {
    Client *own_client; /* A connection measures one command, so all but the first need another. */
    Runner *runner;
    RunResult result;
} RoundMember;

typedef struct {
    Client *client;
    const RoundsRequest *request;
    RoundMember members[MAX_COMMANDS];
    Launcher launcher;
    unsigned done;
    bool at_planned_end;
    int64_t started_ns, shown_ns;
    char *standing; /* What the last look found, or NULL. */
} Rounds;

static void rounds_done(Rounds *rounds)
{
    launcher_done(&rounds->launcher);
    for (RoundMember *each = rounds->members; each < rounds->members + rounds->request->count; each++) {
        runner_free(each->runner);
        run_result_done(&each->result);
        client_free(each->own_client);
    }
    free(rounds->standing);
}

DEFINE_SCOPED_VALUE(Rounds, rounds_done)

uint64_t random_number(void)
{
    uint64_t number = clock_ns(CLOCK_MONOTONIC); /* In case a sandbox forbids the call. */
    return getrandom(&number, sizeof(number), 0) < 0 ? number / NS_PER_US : number;
}

static int start_sessions(Rounds *rounds, Error *error)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < rounds->request->count; i++) {
        RoundMember *each = &rounds->members[i];
        if (i > 0)
            each->own_client = client_new(client_socket(rounds->client), /* db */ NULL, PRIVATE_NEVER);
        r = runner_start(each->own_client ?: rounds->client, &rounds->request->requests[i], &each->result,
                         &each->runner, error);
    }
    return r;
}

static int finish_sessions(Rounds *rounds, Error *error)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < rounds->request->count && rounds->members[i].runner; i++)
        r = runner_finish(rounds->members[i].runner, rounds->at_planned_end, error);
    return r;
}

static const char *session_of(const Rounds *rounds, size_t index)
{
    return json_get_string(rounds->members[index].result.session, "name");
}

/* Returns 1 to go on. */
static int run_round(Rounds *rounds, int (*step)(Runner *, Launcher *, Error *), Error *error)
{
    size_t count = rounds->request->count, order[MAX_COMMANDS] = {0};
    for (size_t i = 0; i < count; i++) {
        size_t place = random_number() % (i + 1);
        order[i] = order[place];
        order[place] = i;
    }
    for (size_t i = 0; i < count; i++) {
        RoundMember *each = &rounds->members[order[i]];
        int r = step(each->runner, &rounds->launcher, error);
        if (r <= 0 || each->result.failed)
            return MIN(r, 0);
    }
    return 1;
}

/* The row that is furthest from an answer. */
static char *describe_standing(const Comparison *comparison)
{
    const Change *widest = NULL;
    ARRAY_FOREACH (change, comparison->changes) {
        bool decides = comparison->limits->count > 0 ? change->concern == CONCERN_LIMITED : change->is_main;
        double width = change->contrast.high - change->contrast.low;
        if (decides && !change->doubt && (!widest || width > widest->contrast.high - widest->contrast.low))
            widest = change;
    }
    if (!widest)
        return NULL;
    SCOPED(free) char *title = change_title(widest), *interval = change_interval_text(widest, 1);
    SCOPED(free) char *printable = text_printable(title);
    return xasprintf("%c's %s %s", side_letter(widest->side), printable, interval);
}

/* Returns 1 to go on. */
static int look(Rounds *rounds, Error *error)
{
    const RoundsRequest *request = rounds->request;
    SideRequest wanted = {.is_under_way = true, .without_phases = true};
    ARRAY_FOREACH (limit, *request->limits)
        wanted.without_phases &= name_without_topic(limit->name) == limit->name;
    Side sides[MAX_COMMANDS] = {0};
    int r = 0;
    for (size_t i = 0; r == 0 && i < request->count; i++)
        r = side_load_session(rounds->client, session_of(rounds, i), wanted, &sides[i], error);
    if (r == 0) {
        SCOPED(comparison_done) Comparison comparison = comparison_make(sides, request->count, request->limits);
        free(EXCHANGE(rounds->standing, describe_standing(&comparison)));
        r = !comparison_is_settled(&comparison);
    }
    for (size_t i = 0; i < request->count; i++)
        side_done(&sides[i]);
    return r;
}

/* A slip in a limit should cost one round, not all of them. */
static int check_limits(const Rounds *rounds, Error *error)
{
    if (rounds->request->limits->count == 0)
        return 0;
    Side side = {0};
    SCOPED(strings_done) Strings names = {0};
    int r = side_load_session(rounds->client, session_of(rounds, 0),
                              (SideRequest){.is_under_way = true, .without_phases = true}, &side, error);
    ARRAY_FOREACH (samples, side.samples)
        strings_add(&names, samples->name);
    side_done(&side);
    return r < 0 ? r : change_limits_check_names(rounds->request->limits, &names, error);
}

static void show_progress(Rounds *rounds)
{
    const RoundsRequest *request = rounds->request;
    size_t columns = terminal_size(stderr).columns;
    bool on_terminal = isatty(STDERR_FILENO);
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    bool is_first = on_terminal && rounds->done == 0;
    if (!is_first && now_ns - rounds->shown_ns < (on_terminal ? TERMINAL_PROGRESS_NS : LOG_PROGRESS_NS))
        return;
    rounds->shown_ns = now_ns;
    SCOPED(free) char *line = NULL;
    if (request->is_fixed)
        line = xasprintf("round %u of %u", rounds->done + 1, request->requests[0].repeats);
    else
        line = xasprintf("round %u, %ds of %s%s%s", rounds->done + 1, (int)((now_ns - rounds->started_ns) / NS_PER_S),
                         quantity_format_age(request->budget_ns).text, rounds->standing ? ": " : "",
                         rounds->standing ?: "");
    if (on_terminal)
        fprintf(stderr, "\033[K%.*s\r", (int)(columns > 0 ? columns - 1 : strlen(line)), line);
    else
        fprintf(stderr, "%s\n", line);
}

static bool has_time_for_round(const Rounds *rounds)
{
    const RoundsRequest *request = rounds->request;
    if (request->is_fixed || rounds->done < request->min_rounds)
        return true;
    int64_t spent_ns = clock_ns(CLOCK_MONOTONIC) - rounds->started_ns;
    return spent_ns + spent_ns / (rounds->done + request->requests[0].warmups) <= request->budget_ns;
}

static int run_rounds(Rounds *rounds, Error *error)
{
    const RunRequest *first = &rounds->request->requests[0];
    rounds->started_ns = rounds->shown_ns = clock_ns(CLOCK_MONOTONIC);
    show_progress(rounds);
    int r = 1;
    for (unsigned i = 0; r > 0 && i < first->warmups; i++)
        r = run_round(rounds, runner_warm_up, error);
    unsigned next_look = rounds->request->is_fixed ? UINT_MAX : MIN_ROUNDS;
    while (r > 0 && rounds->done < first->repeats && has_time_for_round(rounds)) {
        show_progress(rounds);
        r = run_round(rounds, runner_measure, error);
        rounds->done++;
        if (r > 0 && rounds->done == 1)
            r = check_limits(rounds, error) ?: 1;
        if (r > 0 && rounds->done >= next_look) {
            r = look(rounds, error);
            next_look = rounds->done + rounds->done / LOOKS_APART;
        }
    }
    rounds->at_planned_end = r > 0;
    if (isatty(STDERR_FILENO))
        fputs("\033[K", stderr);
    return MIN(r, 0);
}

/* A command without a run has no session left. */
static int load_side(const Rounds *rounds, size_t index, Side *ret, Error *error)
{
    const RunResult *result = &rounds->members[index].result;
    if (result->runs > 0)
        return side_load_session(rounds->client, session_of(rounds, index), (SideRequest){0}, ret, error);
    *ret = (Side){.name = xstrdup(session_of(rounds, index)), .command = xstrdup(""), .is_runs = true};
    if (result->reason)
        ret->failure = xasprintf("%c has no run, since %s", side_letter(index), result->reason);
    return 0;
}

int rounds_run(Client *client, const RoundsRequest *request, Side *ret, Error *error)
{
    SCOPED(rounds_done) Rounds rounds = {.client = client, .request = request, .launcher = LAUNCHER_CLOSED};
    int r = start_sessions(&rounds, error);
    if (r == 0)
        r = launcher_open(request->requests[0].launch, /* repeated */ true, &rounds.launcher, error);
    if (r == 0)
        r = run_rounds(&rounds, error);
    if (r < 0) {
        /* Those that have runs end with their connections, and so are known to be cut short. */
        Error later;
        if (rounds.members[0].result.runs == 0)
            finish_sessions(&rounds, &later);
        return r;
    }
    r = finish_sessions(&rounds, error);
    for (size_t i = 0; r == 0 && i < request->count; i++)
        r = load_side(&rounds, i, &ret[i], error);
    return r;
}
