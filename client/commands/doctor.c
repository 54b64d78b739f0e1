#include "client/client.h"
#include "client/display/json.h"
#include "client/display/session_text.h"
#include "client/display/table.h"
#include "client/verify/counts.h"
#include "client/verify/sharing.h"
#include "lib/clock.h"

#define DEFAULT_LOAD_NS (250 * NS_PER_MS)
#define MIN_LOAD_NS (10 * NS_PER_MS)
#define MAX_LOAD_NS (10 * NS_PER_S)

static void print_machine(const json_t *machine)
{
    SCOPED(table_free) Table *table = table_new("ll");
    table_add_field(table, "Machine", "%s (%s)%s", json_get_string(machine, "model"), json_get_string(machine, "cpuid"),
                    json_get_bool(machine, "virtual") ? ", virtual" : "");
    SCOPED(free) char *topology = machine_topology_text(machine);
    table_add_field(table, "Topology", "%s", topology);
    table_add_field(table, "Kernel", "%s", json_get_string(machine, "kernel"));
    table_print(table, stdout);
}

static void add_row(Table *table, const char *name, const char *status, const char *lead, const char *text)
{
    table_add_texts(table, name, status);
    table_add(table, "%s%s", lead, text);
}

static int run_checks(const Verifier *verifier, Error *error)
{
    static int (*const steps[])(const Verifier *, Error *) = {verify_counts, verify_multiplexing, verify_backends,
                                                              measure_switch_cost};
    int r = 0;
    for (size_t i = 0; r == 0 && i < LENGTH_OF(steps); i++)
        r = steps[i](verifier, error);
    if (r == 0 && verifier->findings->items.count == 0 && !verifier->findings->switch_backend)
        return error_set(error, ERROR_UNKNOWN_NAME, "no check matches '%s'; 'pmuctl doctor --verify' lists them all",
                         verifier->pattern);
    return r;
}

static int run_verify(const Invocation *invocation, Error *error)
{
    const json_t *duration = json_object_get(invocation->options, "duration");
    int64_t load_ns = duration ? json_integer_value(duration) : DEFAULT_LOAD_NS;
    if (load_ns < MIN_LOAD_NS || load_ns > MAX_LOAD_NS)
        return error_set(error, ERROR_USAGE, "--duration must be from 10ms to 10s");
    SCOPED(load_worker_done) LoadWorker worker = {0};
    SCOPED(json_decref) json_t *report = NULL;
    int r = load_worker_start(load_ns, &worker, error);
    if (r == 0)
        r = client_connect(invocation->client, PRIVATE_SCRATCH, error);
    if (r >= 0)
        r = client_call(invocation->client, "Doctor", NULL, &report, error);
    if (r < 0)
        return r;

    SCOPED(findings_done) VerifyFindings findings = {0};
    Verifier verifier = {.client = invocation->client,
                         .worker = &worker,
                         .machine = json_object_get(report, "machine"),
                         .pattern = invocation->argument_count > 0 ? invocation->arguments[0] : NULL,
                         .findings = &findings};
    if (!invocation->json) {
        print_machine(verifier.machine);
        putchar('\n');
        fflush(stdout);
    }
    trials_catch_signals();
    r = run_checks(&verifier, error);
    trials_pass_signal_on();
    if (r < 0)
        return r;
    SCOPED(json_decref) json_t *json = invocation->json ? findings_to_json(&findings, verifier.machine) : NULL;
    if (json)
        print_json(json);
    else
        findings_print(&findings);
    return findings_count(&findings, VERDICT_WRONG) > 0 ? EXIT_FAILED : 0;
}

static int run_doctor(const Invocation *invocation, Error *error)
{
    if (json_get_bool(invocation->options, "verify"))
        return run_verify(invocation, error);
    if (invocation->argument_count > 0 || json_object_get(invocation->options, "duration"))
        return error_set(error, ERROR_USAGE, "a pattern and --duration go with --verify");
    SCOPED(json_decref) json_t *report = NULL;
    int r = client_call(invocation->client, "Doctor", NULL, &report, error);
    if (r < 0)
        return r;
    if (invocation->json) {
        print_json(report);
        return 0;
    }

    print_machine(json_object_get(report, "machine"));
    putchar('\n');
    SCOPED(table_free) Table *table = table_new("lll");
    size_t i;
    const json_t *check;
    json_array_foreach (json_object_get(report, "checks"), i, check) {
        add_row(table, json_get_string(check, "name"), json_get_string(check, "status"), "",
                json_get_string(check, "finding"));
        if (json_get_string(check, "remedy"))
            add_row(table, "", "", "To do: ", json_get_string(check, "remedy"));
    }
    table_print(table, stdout);
    return 0;
}

static const Option options[] = {
    {"verify", 0, OPTION_FLAG, NULL, "Run loads with known answers, and exit with 1 if anything is counted wrong"},
    {"duration", 0, OPTION_DURATION, "D", "With --verify: how long each load runs; by default 250ms"},
    {0},
};

static const Command command_doctor = {
    .name = "doctor",
    .usage = "[--verify [PATTERN]]",
    .summary = "Show what this machine can count, why not the rest, and what to do",
    .examples = "pmuctl doctor\npmuctl doctor --verify\npmuctl doctor --verify --json '*_mpki'",
    .max_arguments = 1,
    .options = {options},
    .private_use = PRIVATE_NO_STORE,
    .run = run_doctor,
};
REGISTER_COMMAND(command_doctor);
