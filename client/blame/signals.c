#include "client/blame/signals.h"

#include <math.h>

#include "client/display/column_facts.h"
#include "client/select.h"
#include "lib/clock.h"
#include "lib/text.h"

#define MISS_METRIC "llc_mpki"

/* In standard errors. A victim needs more, since any step of any cgroup could give a false one, while a suspect is
 * tested only in its victim's span. */
#define VICTIM_Z_SCORE 5.5
#define SUSPECT_Z_SCORE 3

const SignalInfo signal_infos[SIGNAL_COUNT] = {
    [SIGNAL_CPU_STALL] = {"CPU pressure", "%", {0.03, 1.2, VICTIM_Z_SCORE}, 0},
    [SIGNAL_MEMORY_STALL] = {"memory pressure", "%", {0.03, 1.2, VICTIM_Z_SCORE}, 0},
    [SIGNAL_IO_STALL] = {"I/O pressure", "%", {0.03, 1.2, VICTIM_Z_SCORE}, 0},
    [SIGNAL_THROTTLED] = {"throttled time", "%", {0.05, 1.2, VICTIM_Z_SCORE}, 0},
    [SIGNAL_CPI] = {"CPI", "", {0.02, 1.15, VICTIM_Z_SCORE}, 0},
    [SIGNAL_CPU_TIME] = {"CPU use", "CPUs", {0.05, 1.1, SUSPECT_Z_SCORE}, 0},
    [SIGNAL_CYCLES] = {"cycles", "/s", {1e8, 1.1, SUSPECT_Z_SCORE}, 0},
    [SIGNAL_CACHE_MISSES] = {"cache misses", "/s", {1e5, 1.1, SUSPECT_Z_SCORE}, 0},
    [SIGNAL_MEMORY] = {"memory use", "B", {32 << 20, 1.1, SUSPECT_Z_SCORE}, 10},
    [SIGNAL_MINOR_FAULTS] = {"page faults", "/s", {2000, 1.1, SUSPECT_Z_SCORE}, 0},
    [SIGNAL_IO_BYTES] = {"I/O", "B/s", {256 << 10, 1.1, SUSPECT_Z_SCORE}, 5},
};

/* One summand of a signal. It is the named value, or else the best column with these traits that the session has. */
typedef struct {
    Signal signal;
    double factor;
    const char *value;
    ColumnTraits traits;
} SignalTerm;

static const SignalTerm terms[] = {
    {SIGNAL_CPU_STALL, 1e-6, .value = "psi.cpu.some"},
    {SIGNAL_CPU_FULL_STALL, 1e-6, .value = "psi.cpu.full"},
    {SIGNAL_MEMORY_STALL, 1e-6, .value = "psi.memory.some"},
    {SIGNAL_IO_STALL, 1e-6, .value = "psi.io.some"},
    {SIGNAL_THROTTLED, 1e-6, .value = "cpu.throttled"},
    {SIGNAL_OWN_QUOTA, 1e-6, .value = "cpu.throttled_own"},
    {SIGNAL_CPU_TIME, 1e-9, .traits = TRAIT_CLOCK},
    {SIGNAL_OWN_CPU_TIME, 1e-9, .traits = TRAITS_OWN_TIME},
    {SIGNAL_CYCLES, 1, .traits = TRAIT_CYCLES},
    {SIGNAL_INSTRUCTIONS, 1, .traits = TRAIT_INSTRUCTIONS},
    {SIGNAL_CACHE_MISSES, 1, .traits = TRAIT_CACHE_MISSES},
    {SIGNAL_MEMORY, 1, .traits = TRAIT_CGROUP_MEMORY},
    {SIGNAL_MINOR_FAULTS, 1, .traits = TRAIT_MINOR_FAULTS},
    {SIGNAL_IO_BYTES, 1, .value = "io.read"},
    {SIGNAL_IO_BYTES, 1, .value = "io.write"},
    {SIGNAL_OOM_KILLS, 1, .traits = TRAIT_OOM_KILLS},
};

typedef ARRAY(const char *) Names;

/* `member` is "columns" or "metrics". */
static Names list_supported(const json_t *layouts, const char *member)
{
    Names names = {0};
    for (size_t i = 0; i < json_array_size(layouts); i++) {
        const json_t *entries = json_object_get(json_array_get(layouts, i), member);
        for (size_t j = 0; j < json_array_size(entries); j++) {
            const json_t *entry = json_array_get(entries, j);
            const char *name = json_get_string(entry, "name");
            bool skip = !name || json_get_string(entry, "unsupported");
            ARRAY_FOREACH (known, names)
                skip = skip || text_equal(*known, name);
            if (!skip)
                ARRAY_PUSH(names, name);
        }
    }
    return names;
}

bool layouts_have(const json_t *layouts, const char *member, const char *name)
{
    Names names = list_supported(layouts, member);
    bool found = false;
    ARRAY_FOREACH (known, names)
        found |= text_equal(*known, name);
    free(names.items);
    return found;
}

/* Adds the event's own column or, if there is none, all columns that are parts of it. */
static void add_event(SignalInputs *inputs, const Names *columns, const char *event, Signal signal, double factor)
{
    size_t before = inputs->count;
    for (int parts = 0; parts <= 1 && inputs->count == before; parts++)
        ARRAY_FOREACH (column, *columns)
            if (parts ? column_is_part_of(*column, event) : text_equal(*column, event))
                ARRAY_PUSH(*inputs, (SignalInput){.column = *column, .signal = signal, .factor = factor});
}

static void add_term(SignalInputs *inputs, const Names *columns, const SignalTerm *term)
{
    size_t before = inputs->count;
    for (const ColumnFacts *facts = column_facts; term->traits && facts->name && inputs->count == before; facts++)
        if (column_is(facts->name, term->traits))
            add_event(inputs, columns, facts->name, term->signal, term->factor);
    if (term->value)
        add_event(inputs, columns, term->value, term->signal, term->factor);
}

static const SignalInput *find_input(const SignalInputs *inputs, Signal signal)
{
    ARRAY_FOREACH (input, *inputs)
        if (input->signal == signal)
            return input;
    return NULL;
}

SignalInputs signal_inputs_choose(const json_t *layouts, SignalSet signals, Scope by, json_t *select)
{
    SignalInputs inputs = {0};
    Names columns = list_supported(layouts, "columns");
    for (size_t i = 0; i < LENGTH_OF(terms); i++) {
        SignalTerm term = terms[i];
        if (term.signal == SIGNAL_MEMORY && by != SCOPE_CGROUP)
            term.traits = TRAIT_RESIDENT;
        if (signals & SIGNAL_BIT(term.signal))
            add_term(&inputs, &columns, &term);
    }
    /* Major faults are taken out, since they show a victim of reclaim and not its cause. */
    if (signals & SIGNAL_BIT(SIGNAL_MINOR_FAULTS) && !find_input(&inputs, SIGNAL_MINOR_FAULTS)) {
        add_term(&inputs, &columns, &(SignalTerm){SIGNAL_MINOR_FAULTS, 1, .traits = TRAIT_ALL_FAULTS});
        if (find_input(&inputs, SIGNAL_MINOR_FAULTS))
            add_term(&inputs, &columns, &(SignalTerm){SIGNAL_MINOR_FAULTS, -1, .traits = TRAIT_MAJOR_FAULTS});
    }
    free(columns.items);

    select_set_scope(select, by);
    json_t *events = json_array();
    ARRAY_FOREACH (input, inputs)
        json_array_append_new(events, json_text(input->column));
    json_object_set_new(select, "events", events);
    /* The metric knows each CPU family's own event. It comes last, after the instructions that it needs. */
    if (signals & SIGNAL_BIT(SIGNAL_CACHE_MISSES) && !find_input(&inputs, SIGNAL_CACHE_MISSES) &&
        layouts_have(layouts, "metrics", MISS_METRIC)) {
        ARRAY_PUSH(inputs, (SignalInput){MISS_METRIC, SIGNAL_CACHE_MISSES, 1e-3, /* per_instruction */ true});
        json_object_set_new(select, "metrics", json_pack("[s]", MISS_METRIC));
    }
    return inputs;
}

bool signal_is_recorded(const json_t *layouts, Signal signal)
{
    SCOPED(json_decref) json_t *select = json_object();
    SignalInputs inputs = signal_inputs_choose(layouts, SIGNAL_BIT(signal), SCOPE_CGROUP, select);
    free(inputs.items);
    return inputs.count > 0;
}

void signal_columns_find(SignalColumns *columns, const SignalInputs *inputs, const RecordBatch *batch)
{
    columns->count = 0;
    ARRAY_FOREACH (input, *inputs) {
        int index = (int)batch->column_count - 1;
        while (index >= 0 && !text_equal(batch->columns[index].name, input->column))
            index--;
        ARRAY_PUSH(*columns, index);
    }
}

void signal_inputs_apply(const SignalInputs *inputs, const SignalColumns *columns, const Record *record,
                         double amounts[SIGNAL_COUNT], Quality qualities[SIGNAL_COUNT])
{
    assert(columns->count == inputs->count);
    for (Signal signal = 0; signal < SIGNAL_COUNT; signal++)
        amounts[signal] = NAN;
    ARRAY_FOREACH (input, *inputs) {
        int column = columns->items[input - inputs->items];
        const Value *value = column >= 0 ? &record->values[column] : NULL;
        double *amount = &amounts[input->signal];
        double factor = input->factor * (input->per_instruction ? amounts[SIGNAL_INSTRUCTIONS] : 1);
        if (factor == 0)
            *amount = 0; /* Without instructions the metric is unknown, but there were no misses. */
        if (!value || !value_has_number(value) || isnan(factor))
            continue;
        *amount = fmax((isnan(*amount) ? 0 : *amount) + value->real * factor, 0);
        qualities[input->signal] = MAX(qualities[input->signal], value->quality);
    }
    amounts[SIGNAL_MEMORY] *= (double)record->length_ns / NS_PER_S;
}
