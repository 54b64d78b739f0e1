#include "client/profile/hints.h"

#include "client/profile/ranking.h"
#include "lib/log.h"
#include "lib/text.h"
#include "proto/profile_terms.h"

#define MIN_HINTED_PERCENT 5
#define MIN_GOOD_CPU_SHARE 0.85
/* With fewer samples than this to be had, chance alone explains a low share. */
#define MIN_TELLING_SAMPLES 20
#define MAX_HINTED_MODULES 3

static void hint_at_cpu_share(const ProfileSource *source, Strings *hints)
{
    if (!(source->cpu_share < MIN_GOOD_CPU_SHARE) || source_is_python(source))
        return;
    const char *modifiers = strrchr(source->name, ':');
    if (text_equal(modifiers, ":u"))
        strings_add_unique(hints,
                           "%s covers only %.0f%% of the CPU time, since it leaves out the kernel; to see all, use the "
                           "service or set kernel.perf_event_paranoid to 1",
                           source->name, 100 * source->cpu_share);
    else if (source->lost == 0 && !modifiers && source->samples >= MIN_TELLING_SAMPLES * source->cpu_share &&
             source->samples > 0)
        strings_add_unique(hints,
                           "%s covers only %.0f%% of the CPU time, as happens when threads end within one period or a "
                           "hypervisor takes the CPU; try a higher -F",
                           source->name, 100 * source->cpu_share);
}

/* A process that is starting or ending has only one frame outside the kernel, and no option changes that. */
static bool is_cut_short(const Profile *profile, const ProfileStack *stack)
{
    const ProfileFrame *frames = profile->frames.items;
    return stack->depth > 1 && text_equal(frames[stack->frames[0]].function, FUNCTION_TRUNCATED) &&
           (stack->depth == 2 || !text_equal(frames[stack->frames[2]].kind, "kernel"));
}

static void hint_at_callers(const Profile *profile, const ProfileSource *source, Strings *hints)
{
    double whole = 0, native = 0, generated = 0;
    ARRAY_FOREACH (sample, profile->samples) {
        const ProfileStack *stack = &profile->stacks.items[sample->stack];
        if (&profile->sources.items[sample->source] != source)
            continue;
        whole += sample->weight;
        if (!is_cut_short(profile, stack))
            continue;
        bool in_jit = text_equal(profile->frames.items[stack->frames[1]].kind, "jit");
        generated += in_jit ? sample->weight : 0;
        native += in_jit ? 0 : sample->weight;
    }
    if (100 * native > MIN_HINTED_PERCENT * whole)
        strings_add_unique(hints,
                           "%.0f%% of %s is in stacks that were cut short, and so is missing from their outer callers' "
                           "totals; record with --call-graph dwarf,64K",
                           100 * native / whole, source->name);
    if (100 * generated > MIN_HINTED_PERCENT * whole)
        strings_add_unique(
            hints,
            "%.0f%% of %s is in generated code whose callers were not found; have it keep frame pointers, "
            "as with java -XX:+PreserveFramePointer",
            100 * generated / whole, source->name);
}

static bool is_unnamed(const ProfileFrame *frame)
{
    const char *offset = frame->module ? text_after(frame->function, basename(frame->module)) : NULL;
    return frame->module &&
           (text_equal(frame->function, FUNCTION_UNKNOWN) || (offset && text_after(offset, OFFSET_SIGN)));
}

static void hint_at_names(const Profile *profile, const ProfileSource *source, Strings *hints)
{
    SCOPED(hot_spots_done) HotSpots ranking = ranking_make(profile, source, (RankRequest){.by = RANK_BY_FUNCTION});
    SCOPED(strings_done) Strings modules = {0};
    int64_t stripped = 0, generated = 0;
    ARRAY_FOREACH (spot, ranking.spots) {
        const ProfileFrame *frame = (*spot)->frame;
        if (!is_unnamed(frame) || (*spot)->self == 0)
            continue;
        generated += text_equal(frame->kind, "jit") ? (*spot)->self : 0;
        if (!text_equal(frame->kind, "native") || frame->module[0] == '[')
            continue;
        stripped += (*spot)->self;
        if (modules.count < MAX_HINTED_MODULES && (modules.count == 0 || ranking_percent(&ranking, (*spot)->self) >= 1))
            strings_take_unique(&modules, text_printable(basename(frame->module)));
    }
    SCOPED(free) char *list = strings_join(&modules, ", ");
    if (ranking_percent(&ranking, stripped) > MIN_HINTED_PERCENT)
        strings_add_unique(hints,
                           "%.0f%% of %s is in code without names, in %s; install its debug symbols (on Debian, "
                           "PACKAGE-dbgsym) or leave it unstripped, and record again",
                           ranking_percent(&ranking, stripped), source->name, list);
    if (ranking_percent(&ranking, generated) > MIN_HINTED_PERCENT)
        strings_add_unique(
            hints,
            "%.0f%% of %s is in generated code without names; have it write /tmp/perf-PID.map before the "
            "session ends, as with 'jcmd PID Compiler.perfmap' or node --perf-basic-prof",
            ranking_percent(&ranking, generated), source->name);
}

void hints_find(const Profile *profile, const ProfileSource *source, Strings *hints)
{
    hint_at_cpu_share(source, hints);
    hint_at_callers(profile, source, hints);
    hint_at_names(profile, source, hints);
}

void hints_print(const Profile *profile, const ProfileSource *source)
{
    SCOPED(strings_done) Strings hints = {0};
    hints_find(profile, source, &hints);
    ARRAY_FOREACH (hint, hints)
        log_warning("%s", *hint);
}
