#include "tests/unit/wild_chunks.h"

#include "lib/cpuset.h"

#define TARGETS 12
#define COLUMNS 4

uint64_t random_of_any_width(uint64_t *random)
{
    uint64_t value = random_next(random) >> random_below(random, 64);
    return random_below(random, 4) ? value : ~value;
}

static bool one_in(uint64_t *random, uint64_t chances)
{
    return random_below(random, chances) == 0;
}

Layout *wild_layout(void)
{
    static const char text[] =
        "{\"interval_ns\": 1000000000, \"boot_id\": \"\", \"machine\": {\"cpus\": [{\"cpu\": 0}]}, \"columns\": ["
        "{\"name\": \"a\", \"unit\": \"\", \"scale\": 1, \"kind\": \"core\", \"scope\": \"cpu\"},"
        "{\"name\": \"b\", \"unit\": \"J\", \"scale\": 0.5, \"kind\": \"uncore\", \"scope\": \"socket\"},"
        "{\"name\": \"c\", \"unit\": \"us\", \"scale\": 1, \"kind\": \"pressure\", \"scope\": \"system\"},"
        "{\"name\": \"d\", \"unit\": \"B\", \"scale\": 1, \"kind\": \"software\", \"scope\": \"cpu\", \"gauge\": true}"
        "], \"metrics\": [{\"name\": \"m\", \"unit\": \"\", \"scope\": \"cpu\", \"sets\": [],"
        "\"expression\": \"a / d / duration_time / #num_cpus\"}]}";
    SCOPED(json_decref) json_t *json = json_loads(text, 0, NULL);
    Layout *layout = NULL;
    assert_ok(layout_from_json(json, &layout, &error));
    return layout;
}

Target *wild_target(uint32_t id)
{
    TargetKind kind = id % (TARGET_PID + 1);
    SCOPED(free) char *name = xasprintf("%s%u", kind != TARGET_CGROUP ? "" : id > 3 ? "/3/" : "/", id);
    Target *target = target_new(kind, name);
    target->id = id;
    target->place = (CpuPlace){.cpu = id % 64, .core = id % 4, .socket = id % 2};
    for (size_t column = 0; column < COLUMNS; column++)
        columns_add(&target->columns, column);
    return target;
}

static Roster *wild_roster(Target *const *targets, uint64_t members)
{
    Target *present[TARGETS];
    size_t count = 0;
    for (size_t i = 0; i < TARGETS; i++)
        if (members >> i & 1)
            present[count++] = targets[i];
    return roster_new(present, count);
}

static void add_wild_samples(Frame *frame, uint32_t target, uint64_t *random)
{
    static const uint16_t columns[] = {0, 1, 2, 3, COLUMN_CPUS_USED, COLUMN_CPUS_USED + CPUSET_WORDS - 1};
    for (size_t i = 0; i < LENGTH_OF(columns); i++) {
        if (!one_in(random, 3))
            continue;
        uint64_t value = random_of_any_width(random);
        Sample *sample =
            ARRAY_PUSH(frame->samples, (Sample){target, columns[i], QUALITY_EXACT, COVERAGE_FULL, value, value});
        if (one_in(random, 3)) {
            sample->quality = random_below(random, QUALITY_UNKNOWN + 1);
            sample->coverage = random_below(random, COVERAGE_FULL + 1);
            sample->count = random_of_any_width(random);
        }
    }
}

Frames wild_frames(Layout *layout, uint64_t seed, size_t count)
{
    static const char *const phases[] = {NULL, "", "load", "caf\xc3\xa9"};
    uint64_t *random = &seed;
    Target *targets[TARGETS];
    uint32_t id = random_below(random, 2);
    for (size_t i = 0; i < TARGETS; i++, id += one_in(random, 4) ? 1 + random_below(random, 1 << 28) : 1)
        targets[i] = wild_target(i + 1 == TARGETS && one_in(random, 2) ? UINT32_MAX : id);

    Frames frames = {0};
    SCOPED(roster_unref) Roster *roster = NULL;
    uint64_t wall_ns = START_NS, monotonic_ns = 0, context = 0;
    while (frames.count < count) {
        if (!roster || one_in(random, 6))
            roster_unref(EXCHANGE(roster, wild_roster(targets, random_of_any_width(random))));
        context = one_in(random, 10) ? random_of_any_width(random) : context;
        Frame *frame = *ARRAY_PUSH(frames, frame_new(layout, roster));
        frame->length_ns = one_in(random, 8) ? random_of_any_width(random) >> 12 : random_below(random, 5 * NS_PER_S);
        wall_ns = one_in(random, 20) ? random_of_any_width(random) >> 2 : wall_ns;
        monotonic_ns = one_in(random, 20) ? random_of_any_width(random) >> 2 : monotonic_ns;
        frame->wall_ns = wall_ns += frame->length_ns;
        frame->monotonic_ns = monotonic_ns += frame->length_ns;
        frame->phase = xstrdup(phases[context % LENGTH_OF(phases)]);
        frame->repeat = context >> 32;
        for (size_t i = 0; i < roster->count; i++)
            add_wild_samples(frame, roster->targets[i]->id, random);
    }
    for (size_t i = 0; i < TARGETS; i++)
        target_unref(targets[i]);
    return frames;
}

static const char *wild_name(uint64_t *random, bool optional)
{
    static const char *const names[] = {"main", "", "a\"b\\c", "tab\there", "\xf0\x9f\x90\x8d", "/x/y", NULL};
    return names[random_below(random, LENGTH_OF(names) - !optional)];
}

static ProfileRow wild_row(const SegmentDecoder *profile, uint64_t *random)
{
    ProfileRow row = {.kind = random_below(random, ROW_KINDS)};
    row.thread = random_below(random, profile->threads.count);
    row.monotonic_ns = random_of_any_width(random) >> 3;
    if (row_is_state(&row)) {
        row.length_ns = random_of_any_width(random) >> 3;
        row.cpu = random_of_any_width(random);
    } else {
        row.stack = random_below(random, profile->stacks.count);
        row.weight = random_of_any_width(random) >> 1;
        row.count = random_of_any_width(random);
    }
    return row;
}

SegmentDecoder wild_profile(uint64_t seed, size_t rows)
{
    uint64_t *random = &seed;
    SegmentDecoder profile = {.source = {"cycles", "", 99}, .lost = random_of_any_width(random) >> 2};
    ARRAY_PUSH(profile.stacks, (StackNode){0});
    for (size_t i = 0; i <= rows / 4; i++) {
        StoredProfileFrame *frame =
            ARRAY_PUSH(profile.frames, (StoredProfileFrame){.kind = random_below(random, FRAME_PYTHON + 1)});
        frame->function = wild_name(random, /* optional */ false);
        frame->file = wild_name(random, /* optional */ true);
        frame->module = frame->build_id = wild_name(random, /* optional */ true);
        frame->line = random_of_any_width(random);

        StoredProfileThread *thread = ARRAY_PUSH(profile.threads, (StoredProfileThread){.pid = i});
        thread->tid = random_of_any_width(random);
        thread->command = wild_name(random, /* optional */ false);
        thread->cgroup = wild_name(random, /* optional */ true);

        uint32_t caller = random_below(random, profile.stacks.count);
        ARRAY_PUSH(profile.stacks,
                   (StackNode){caller, random_below(random, i + 1), profile.stacks.items[caller].depth + 1});
    }
    while (profile.rows.count < rows)
        ARRAY_PUSH(profile.rows, wild_row(&profile, random));
    return profile;
}
