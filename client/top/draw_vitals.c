/* The header's line of vitals: stolen and interrupt time, memory, swap, the busiest devices and OOM kills. */
#include <limits.h>
#include <math.h>

#include "client/display/column_facts.h"
#include "client/top/draw.h"
#include "lib/clock.h"

#define MAX_VITALS 7
#define ALARMING_TIME_PERCENT 10
#define ALARMING_DISK_PERCENT 90
#define MAX_OOM_STEPS 60

typedef struct {
    const char *label;
    bool is_device; /* Then the label is a name, which can be cut. */
    QuantityText value;
    const char *unit;
    Style style;
} Vital;

typedef struct {
    Vital items[MAX_VITALS];
    int count;
} Vitals;

/* Returns false if the track has no such column. */
static bool find_measure(const Track *track, ColumnTraits traits, Measure *ret)
{
    ARRAY_FOREACH (series, track->series)
        if (series->supported && column_is(series->name, traits)) {
            *ret = measure_for(track, series - track->series.items);
            return true;
        }
    return false;
}

static TrackCell read_machine(const Moment *machine, ColumnTraits traits, Measure *ret_measure)
{
    bool found = find_measure(machine->track, traits, ret_measure);
    return found ? measure_read(ret_measure, machine->step, machine->step->rows.items) : (TrackCell){0};
}

/* NULL if it was not measured. */
static Vital *add_vital(Vitals *vitals, const char *label, const Measure *measure, TrackCell cell, bool alarming)
{
    if (!cell.present || cell.quality == QUALITY_UNSUPPORTED)
        return NULL;
    assert(vitals->count < MAX_VITALS);
    Vital *vital = &vitals->items[vitals->count++];
    *vital = (Vital){label, .value = measure_text(measure, cell), .unit = "",
                     .style = alarming ? STYLE_ALARM : measure_style(measure, cell)};
    return vital;
}

/* As a share of the time of all the CPUs, which a clock gives. Without one it is in CPUs. */
static void add_cpu_time(Vitals *vitals, const Moment *machine, const char *label, ColumnTraits traits)
{
    Measure measure = {0}, clock;
    TrackCell cell = read_machine(machine, traits, &measure), whole = read_machine(machine, TRAIT_CLOCK, &clock);
    bool in_percent = track_cell_has_number(whole) && whole.number > 0;
    cell.number = in_percent ? fminf(100 * cell.number / whole.number, 100) : cell.number / 100;
    if (!in_percent)
        measure.scale = quantity_unit("");
    Vital *vital = add_vital(vitals, label, &measure, cell, in_percent && cell.number >= ALARMING_TIME_PERCENT);
    if (vital && !in_percent)
        vital->unit = "CPU";
}

static void add_memory(Vitals *vitals, const Moment *machine)
{
    Measure measure;
    TrackCell cell = read_machine(machine, TRAIT_AVAILABLE_MEMORY, &measure);
    add_vital(vitals, "avail", &measure, cell, /* alarming */ false);
    bool swapping_in = read_machine(machine, TRAIT_SWAP_IN, &measure).number > 0;
    cell = read_machine(machine, TRAIT_SWAP_USED, &measure);
    add_vital(vitals, "swap", &measure, cell, swapping_in);
}

/* Sets `ret_measure` to one of the columns that it is the sum of. */
static TrackCell read_load(const Moment *moment, const TrackRow *row, Measure *ret_measure)
{
    TrackCell sum = {0};
    ARRAY_FOREACH (series, moment->track->series) {
        if (!column_is(series->name, TRAIT_DEVICE_LOAD))
            continue;
        *ret_measure = measure_for(moment->track, series - moment->track->series.items);
        TrackCell cell = measure_read(ret_measure, moment->step, row);
        if (track_cell_has_number(cell))
            sum = (TrackCell){sum.number + cell.number, MAX(sum.quality, cell.quality), .present = true};
    }
    return sum;
}

static void add_busiest(Vitals *vitals, const Top *top, TopView view)
{
    Moment moment = fetcher_moment(top->fetcher, (Focus){view, top->focus.step_ns, top->focus.at_ns});
    if (!moment.step)
        return;
    Measure measure = {0};
    TrackCell most = {0};
    const char *name = NULL;
    ARRAY_FOREACH (row, moment.step->rows) {
        TrackCell load = read_load(&moment, row, &measure);
        if (load.present && (!name || load.number > most.number)) {
            most = load;
            name = row->subject->name;
        }
    }
    Vital *vital = add_vital(vitals, name, &measure, most, measure.share && most.number >= ALARMING_DISK_PERCENT);
    if (!vital)
        return;
    vital->is_device = true;
    vital->unit = measure.share ? "" : "/s";
}

/* Those of the last minute, since one short step would be gone before it is seen. */
static void add_oom_kills(Vitals *vitals, const Moment *machine)
{
    Measure measure;
    TrackCell kills = read_machine(machine, TRAIT_OOM_KILLS, &measure);
    int64_t after_ns = machine->step->time_ns - MIN(MAX_OOM_STEPS * machine->step_ns, NS_PER_MINUTE);
    for (const Step *step = machine->step;
         kills.present && step-- > machine->track->steps.items && step->time_ns > after_ns;)
        kills.number += measure_read(&measure, step, step->rows.items).number;
    Vital *vital = add_vital(vitals, "OOM", &measure, kills, kills.number > 0);
    if (vital && kills.quality == QUALITY_EXACT)
        snprintf(vital->value.text, sizeof(vital->value.text), "%.0f", kills.number);
}

/* To two digits, and with one letter for a size: 12.3GiB becomes 12G. */
static void shorten(QuantityText *value)
{
    char *start = value->text + strcspn(value->text, "0123456789"), *end;
    double number = strtod(start, &end);
    if (end == start)
        return;
    char unit[2] = {*end};
    int decimals = strchr(start, '.') && number < 9.95 ? 1 : 0;
    snprintf(start, value->text + sizeof(value->text) - start, "%.*f%s", decimals, number, unit);
}

static int label_width(const Vital *vital, int longest_name)
{
    return MIN(pen_width(vital->label), vital->is_device ? longest_name : INT_MAX);
}

static int total_width(const Vitals *vitals, int gap, int longest_name)
{
    int width = 1 - gap;
    for (const Vital *vital = vitals->items; vital < vitals->items + vitals->count; vital++)
        width += gap + label_width(vital, longest_name) + 1 + pen_width(vital->value.text) + pen_width(vital->unit);
    return width;
}

bool draw_vitals(const Top *top, Pen pen)
{
    Moment machine = fetcher_moment(top->fetcher, (Focus){VIEW_MACHINE, top->focus.step_ns, top->focus.at_ns});
    if (!machine.step)
        return false;
    Vitals vitals = {0};
    add_cpu_time(&vitals, &machine, "steal", TRAIT_STEAL);
    add_cpu_time(&vitals, &machine, "irq", TRAIT_INTERRUPTS);
    add_memory(&vitals, &machine);
    add_busiest(&vitals, top, VIEW_DISKS);
    add_busiest(&vitals, top, VIEW_INTERFACES);
    add_oom_kills(&vitals, &machine);

    /* The digits go by the screen alone, so that they do not change from one step to the next. */
    for (int i = 0; COLS < 110 && i < vitals.count; i++)
        shorten(&vitals.items[i].value);
    int longest_name = 32, gap = total_width(&vitals, 2, longest_name) < COLS ? 2 : 1;
    while (longest_name > 5 && total_width(&vitals, gap, longest_name) >= COLS)
        longest_name--;
    for (const Vital *vital = vitals.items; vital < vitals.items + vitals.count; vital++) {
        pen_take(&pen, vital == vitals.items ? 1 : gap);
        if (label_width(vital, longest_name) + 1 + pen_width(vital->value.text) + pen_width(vital->unit) >
            pen.end - pen.x)
            break;
        Pen label = pen_take(&pen, label_width(vital, longest_name));
        pen_put_name(&label, STYLE_FAINT, vital->label);
        pen_print(&pen, vital->style, " %s%s", vital->value.text, vital->unit);
    }
    return vitals.count > 0;
}
