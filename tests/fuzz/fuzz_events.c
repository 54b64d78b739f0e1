/* An -e argument, from its syntax to its encodings and groups. The first byte picks the machine and the options.
 *
 * Names must be unique, each event must be in a group or unsupported, and only root may get a breakpoint. */
#include "events/listing.h"
#include "events/planner.h"
#include "events/resolve.h"
#include "host/sysroot.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/machine.h"
#include "tests/fuzz/plans.h"

static Machine machines[4];

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    const char *const names[LENGTH_OF(machines)] = {SIMULATED_MACHINE, "alderlake", "zen4", "biglittle"};
    for (size_t i = 0; i < LENGTH_OF(machines); i++)
        machines[i] = machine_open(names[i]);
    return 0;
}

/* Its text is its name in the store and in a metric, and is parsed again from there. */
static void check_spec(const EventSpec *spec)
{
    SCOPED(event_spec_done) EventSpec again = {0};
    REQUIRE_OK(event_spec_parse(spec->text, &again, &error));
    REQUIRE(!spec->pmu != !spec->event && strlen(spec->text) <= EVENT_MAX_LENGTH);
    REQUIRE(text_equal(again.pmu, spec->pmu) && text_equal(again.event, spec->event));
    REQUIRE(text_equal(again.modifiers, spec->modifiers) && again.terms.count == spec->terms.count);
    ARRAY_FOREACH (term, spec->terms)
        REQUIRE(term->name[0] != '.' && !strchr(term->name, '/'));
}

static bool resolves(const Machine *machine, const EventSpec *spec)
{
    SCOPED(definition_done) Definition definition = {0};
    if (!ACCEPTED(event_resolve(machine->events, machine->host, spec, &definition, &error)))
        return false;
    REQUIRE(definition.absent || definition.encodings.count > 0);
    ARRAY_FOREACH (encoding, definition.encodings) {
        REQUIRE(definition.privileged || definition.absent || encoding->attr.type != PERF_TYPE_BREAKPOINT);
        REQUIRE(!encoding->attr.pinned && !encoding->attr.exclusive && !encoding->attr.sample_period);
    }
    return true;
}

static void plan_list(const Machine *machine, const char *list, uint8_t choice)
{
    PlannerOptions options = {.machine = !(choice & 4), .tasks_only = choice & 4, .privileged = choice & 8};
    SCOPED(planner_free) Planner *planner = planner_new(machine->events, machine->host, options);
    SCOPED(strings_done) Strings files = {0}, notes = {0};
    SCOPED(plan_free) Plan *plan = NULL;
    if (ACCEPTED(planner_add_list(planner, list, &files, &error)) &&
        ACCEPTED(planner_finish(planner, &plan, &notes, &error)))
        check_plan(plan, options.privileged);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    const Machine *machine = &machines[data[0] % LENGTH_OF(machines)];
    sysroot_set(machine->root);
    SCOPED(free) char *list = input_text(data + 1, size - 1);
    SCOPED(event_specs_done) EventSpecs specs = {0};
    if (!ACCEPTED(event_list_expand(machine->events, list, &specs, &error)))
        return 0;
    bool known = true;
    ARRAY_FOREACH (spec, specs) {
        check_spec(spec);
        known &= resolves(machine, spec);
    }
    /* Most inputs have an unknown name, and finding the nearest takes a thousand times as long as all the above. */
    if (!known && data[0] < 0xfc)
        return 0;

    SCOPED(json_decref) json_t *reply = NULL;
    if (ACCEPTED(events_encode(machine->events, machine->host, list, &reply, &error)))
        REQUIRE(json_is_array(json_object_get(reply, "encodings")));
    if (machine == machines)
        plan_list(machine, list, data[0]);
    return 0;
}

/* Joins two lists, at times as a group. Changing bytes seldom leaves several names that are all known. */
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second, size_t second_size,
                                 uint8_t *out, size_t capacity, unsigned seed)
{
    if (first_size == 0 || second_size == 0)
        return 0;
    SCOPED(free) char *left = input_text(first + 1, first_size - 1), *right = input_text(second + 1, second_size - 1);
    /* Long lists are slow, and reach nothing more. */
    if (strlen(left) + strlen(right) > (seed % 64 ? 120 : capacity))
        return 0;
    bool grouped = seed % 3 == 0;
    size_t size = snprintf((char *)out, capacity, "?%s%s,%s%s", grouped ? "{" : "", left, right, grouped ? "}" : "");
    out[0] = first[0] % 16 / LENGTH_OF(machines) * LENGTH_OF(machines); /* The machine on which it is planned. */
    return MIN(size, capacity);
}

/* With this defined, libFuzzer takes turns between it and the joining above. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    (void)seed;
    return LLVMFuzzerMutate(data, size, capacity);
}
