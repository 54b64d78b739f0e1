#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "client/range.h"
#include "client/top/draw.h"
#include "client/top/keys.h"
#include "client/top/navigate.h"
#include "lib/nearest.h"
#include "proto/spec.h"

/* However fast values come, they are drawn no more often than this. Keys are answered at once. */
#define MIN_FRAME_MS 50
#define MAX_FRAME_MS 1000

static int choose_view(const Origin *origin, const char *by, Error *error)
{
    if (!by && origin->has_view[VIEW_CGROUPS])
        return VIEW_CGROUPS;
    if (!by)
        return origin->has_view[VIEW_MACHINE] ? VIEW_MACHINE : VIEW_PIDS;
    const char *names[VIEW_COUNT + 1] = {0};
    for (TopView view = 0; view < VIEW_COUNT; view++)
        names[view] = scope_names[view_scopes[view]];
    return nearest_choose(by, names, "view", error);
}

static int apply_options(Top *top, const json_t *options, Error *error)
{
    int view = choose_view(top->origin, json_get_string(options, "by"), error);
    if (view < 0)
        return view;
    top->focus = (Focus){view, top->origin->step_ns, top->origin->running ? AT_LATEST : top->origin->last_ns};
    top->panes[VIEW_SOCKETS].by_name = true;
    top->panes[VIEW_CPUS].by_name = true;

    LOCK_SCOPE(&top->fetcher->lock);
    const char *at = json_get_string(options, "at");
    if (at)
        return navigate_to_text(top, at, error);
    if (json_object_get(options, "since") || json_object_get(options, "window"))
        navigate_to_start(top);
    return 0;
}

/* Returns 1 to go on, and 0 to quit. */
static int update(Top *top, Notes *notes, Error *error)
{
    LOCK_SCOPE(&top->fetcher->lock);
    const Error *failure = &top->fetcher->failure;
    if (failure->code != 0)
        return error_set(error, failure->code, "%s", failure->message);
    notes_collect(notes);
    bool go_on = keys_handle(top);
    if (!go_on)
        return 0;
    fetcher_focus(top->fetcher, top->focus, top->opened.cgroup ?: top->opened.command_cgroup);
    draw_screen(top);
    return 1;
}

static int interact(Top *top, Notes *notes, Error *error)
{
    SCOPED(screen_done) Screen screen = {.signal_fd = -1};
    int r = screen_open(&screen, error);
    if (r < 0)
        return r;
    struct pollfd watched[] = {
        {STDIN_FILENO, POLLIN, 0}, {screen.signal_fd, POLLIN, 0}, {top->fetcher->wake_fd, POLLIN, 0}};
    for (r = update(top, notes, error); r > 0; r = update(top, notes, error)) {
        refresh();
        if (poll(watched, LENGTH_OF(watched) - 1, MIN_FRAME_MS) == 0)
            poll(watched, LENGTH_OF(watched), MAX_FRAME_MS);
        eventfd_read(top->fetcher->wake_fd, &(eventfd_t){0});
        int signal_number = watched[0].revents & (POLLHUP | POLLERR) ? SIGHUP : screen_take_signals(&screen);
        if (signal_number != 0)
            return signal_number == SIGINT ? 0 : 128 + signal_number;
    }
    return r;
}

static int run_top(const Invocation *invocation, Error *error)
{
    if (invocation->json)
        return error_set(error, ERROR_USAGE, "top is for people; for JSON use 'pmuctl live --json'");
    SCOPED(notes_done) Notes notes = {0};
    SCOPED(origin_done) Origin origin = {0};
    SCOPED(fetcher_free) Fetcher *fetcher = NULL;
    int r = screen_check(error);
    if (r == 0)
        r = notes_catch(&notes, error);
    if (r == 0)
        r = origin_choose(invocation, &origin, error);
    if (r == 0)
        r = fetcher_start(&origin, client_socket(invocation->client), &fetcher, error);
    if (r != 0)
        return r;
    SCOPED(top_done) Top top = {.origin = &origin, .fetcher = fetcher, .notes = &notes};
    r = apply_options(&top, invocation->options, error);
    if (r < 0)
        return r;
    return interact(&top, &notes, error);
}

static const Option top_options[] = {
    {"by", 0, OPTION_TEXT, "VIEW", "Begin with system, socket, cpu, cgroup, command, process, pid, disk or interface"},
    {"at", 0, OPTION_TEXT, "TIME", "Begin at this time or mark"},
    {"cgroup", 0, OPTION_TEXTS, "X", "Only this cgroup and those below it; with no session or time, count it afresh"},
    {"step", 0, OPTION_DURATION, "D", "Sum over steps of this length"},
    {0},
};

static const Command top_command = {
    .name = "top",
    .usage = "[NAME]",
    .summary = "Watch the machine, its cgroups and processes, now or in the past",
    .examples = "pmuctl top\n"
                "pmuctl top --at 'yesterday 03:10' --step 1m\n"
                "pmuctl top --since 03:00 --until 03:30 --cgroup nginx.service\n"
                "pmuctl top -M default,topdown1 --by cpu",
    .max_arguments = 1,
    .options = {top_options, range_options, without_profile, spec_options},
    .private_use = PRIVATE_READS,
    .run = run_top,
};
REGISTER_COMMAND(top_command);
