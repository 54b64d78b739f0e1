#include "profile/doctor_checks.h"

#include <inttypes.h>

#include "events/doctor_checks.h"
#include "host/sysroot.h"
#include "lib/file.h"
#include "lib/text.h"
#include "profile/profiler.h"
#include "profile/symbols.h"

/* As `pmuctl record` has it. */
#define RECORD_HZ 999
/* It holds 30 ms of stacks at that rate. A busy machine may keep pmud from reading for so long. */
#define MIN_GOOD_RING_BYTES (512 << 10)

static void check_buffers(json_t *checks, const ProfilerFacts *facts)
{
    if (!PROFILE_CAN_UNWIND || facts->ring_bytes >= MIN_GOOD_RING_BYTES)
        check_add(checks, "sample-buffers", CHECK_OK, "%zu KiB for each CPU", facts->ring_bytes >> 10);
    else
        check_add(checks, "sample-buffers", CHECK_LIMITED,
                  "only %zu KiB for each CPU, so samples may be lost on a busy machine; raise 'ulimit -l' or "
                  "kernel.perf_event_mlock_kb",
                  facts->ring_bytes >> 10);
}

/* It opens a profile of pmud itself, and never starts it. */
static void check_sampling(EventCatalog *catalog, const Host *host, json_t *checks)
{
    ProfileSpec spec = {.enabled = true,
                        .frequency_hz = RECORD_HZ,
                        .stack_bytes = PROFILE_CAN_UNWIND ? PROFILE_DEFAULT_STACK_BYTES : 0};
    ProfilerRequest request = {.spec = &spec,
                               .targets = &(CollectSpec){.owner = geteuid(), .command = true},
                               .processes = &(Pids){0},
                               .catalog = catalog,
                               .host = host,
                               .command = getpid()};
    SCOPED(strings_done) Strings notes = {0};
    Profiler *profiler = NULL;
    Error error;
    if (profiler_open(&request, &notes, &profiler, &error) < 0) {
        check_add(checks, "sampling", CHECK_MISSING, "%s", error.message);
        return;
    }
    ProfilerFacts facts = profiler_facts(profiler);
    if (facts.user_only)
        check_add(checks, "sampling", CHECK_LIMITED,
                  "profiles sample %s, which leaves out the time in the kernel and where threads sleep; use the "
                  "service, or set kernel.perf_event_paranoid to 1",
                  facts.event);
    else
        check_add(checks, "sampling", CHECK_OK, "profiles sample %s, in user and kernel mode", facts.event);
    check_buffers(checks, &facts);
    profiler_close(profiler, &notes);
}

static void check_rate(json_t *checks)
{
    int64_t max_hz = sysroot_read_number(INT32_MAX, SAMPLE_RATE_LIMIT);
    if (max_hz >= RECORD_HZ)
        check_add(checks, "sample-rate", CHECK_OK, "up to %" PRId64 " Hz", MIN(max_hz, PROFILE_MAX_HZ));
    else
        check_add(checks, "sample-rate", CHECK_LIMITED,
                  "the kernel allows %" PRId64 " Hz, where 'record' wants %d; raise kernel.perf_event_max_sample_rate",
                  max_hz, RECORD_HZ);
}

static bool has_entries(const char *folder)
{
    SCOPED(strings_done) Strings names = {0};
    return directory_list(folder, &names) == 0 && names.count > 0;
}

/* It has pmud-symbols name one of pmud's own addresses, as a profile would. */
static void check_names(json_t *checks)
{
    SCOPED(strings_done) Strings notes = {0};
    Symbols *symbols = symbols_new(&notes);
    Tasks tasks = {0};
    const AddressSpace *own = tasks_address_space(&tasks, tasks_process(&tasks, getpid()));
    const Mapping *mapping = address_space_find(own, (uintptr_t)check_names);
    if (mapping)
        json_decref(symbols_name(symbols, mapping->binary, mapping->offset));
    if (notes.count > 0)
        check_add(checks, "stack-names", CHECK_MISSING, "%s; install pmud as built with libdw", notes.items[0]);
    else
        check_add(checks, "stack-names", CHECK_OK, "callers are found by %s, and " DEBUG_FOLDER " has %s",
                  PROFILE_CAN_UNWIND ? "DWARF" : "frame pointer",
                  has_entries(DEBUG_FOLDER "/.build-id") ? "debug files" : "no debug files for stripped programs");

    size_t before = notes.count;
    json_decref(symbols_name(symbols, symbols_kernel(symbols), 0));
    if (notes.count > before)
        check_add(checks, "kernel-names", CHECK_LIMITED, "%s", notes.items[before]);
    else if (symbols_is_available(symbols))
        check_add(checks, "kernel-names", CHECK_OK, "from /proc/kallsyms");
    tasks_done(&tasks);
    symbols_free(symbols);
}

void doctor_check_profiles(EventCatalog *catalog, const Host *host, json_t *checks)
{
    check_sampling(catalog, host, checks);
    check_rate(checks);
    check_names(checks);
}
