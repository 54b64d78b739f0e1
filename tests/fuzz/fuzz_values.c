/* The small parsers. The first byte picks one.
 *
 * They read times, durations, CPU lists, sizes, base64, text, pressure files and pmud.conf. Whatever parses must
 * survive being written and read again. */
#include "daemon/settings.h"
#include "host/pressure.h"
#include "lib/base64.h"
#include "lib/cpuset.h"
#include "lib/duration.h"
#include "lib/number.h"
#include "lib/timestamp.h"
#include "session/spec.h"
#include "tests/fuzz/fuzz.h"

#define NOW_NS (INT64_C(1774746000) * NS_PER_S) /* When the zone below skips an hour. */

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", /* overwrite */ true);
    return 0;
}

static void try_time(const char *text)
{
    int64_t ns, again;
    if (!ACCEPTED(timestamp_parse(text, NOW_NS, &ns, &error)) || ns < 0)
        return;
    REQUIRE_OK(timestamp_parse(timestamp_format(ns).text, NOW_NS, &again, &error));
    REQUIRE(again == ns - ns % NS_PER_MS);
}

static void try_duration(const char *text)
{
    int64_t ns, again;
    if (!ACCEPTED(duration_parse(text, &ns, &error)))
        return;
    REQUIRE_OK(duration_parse(duration_format(ns).text, &again, &error));
    REQUIRE(ns >= 0 && again == ns);
}

static void try_cpus(const char *text)
{
    CpuSet set, again;
    if (!ACCEPTED(cpuset_parse(text, &set, &error)))
        return;
    SCOPED(free) char *formatted = cpuset_format(&set);
    REQUIRE_OK(cpuset_parse(formatted, &again, &error));
    REQUIRE(cpuset_equal(&set, &again));
}

static void try_size(const char *text)
{
    int64_t bytes, again;
    if (!ACCEPTED(size_parse(text, &bytes, &error)))
        return;
    REQUIRE_OK(size_parse(size_format(bytes).text, &again, &error));
    REQUIRE(bytes >= 0 && llabs(again - bytes) <= bytes / 20 + 1);
}

static void try_base64(const char *text)
{
    SCOPED(buffer_done) Buffer decoded = {0}, encoded = {0}, again = {0};
    if (base64_decode(text, &decoded))
        REQUIRE(decoded.count == strcspn(text, "=") * 3 / 4);
    base64_encode(text, strlen(text), &encoded);
    buffer_add_char(&encoded, '\0');
    REQUIRE(base64_decode(encoded.items, &again));
    buffer_add_char(&again, '\0');
    REQUIRE(text_equal(again.items, text));
}

static void check_total(const char *text, bool present, uint64_t total)
{
    SCOPED(free) char *digits = xasprintf("%llu", (unsigned long long)total);
    REQUIRE(!present || strstr(text, digits));
}

static void try_pressure(const char *text)
{
    PressureTotals totals;
    if (pressure_parse(text, &totals) < 0)
        return;
    REQUIRE(totals.has_some || totals.has_full);
    check_total(text, totals.has_some, totals.some_us);
    check_total(text, totals.has_full, totals.full_us);
}

static void try_text(const char *text)
{
    SCOPED(free) char *valid = text_utf8(text), *printable = text_printable(text);
    SCOPED(json_decref) json_t *string = json_string(valid), *original = json_string(text);
    REQUIRE(string && (!original || json_equal(string, original)));
    for (const char *letter = printable; *letter; letter++)
        REQUIRE((unsigned char)*letter >= ' ' && *letter != '\x7f');

    SCOPED(buffer_done) Buffer quoted = {0};
    buffer_add_json(&quoted, text);
    SCOPED(json_decref) json_t *unquoted = json_loadb(quoted.items, quoted.count, JSON_DECODE_ANY, NULL);
    REQUIRE(json_equal(unquoted, string));
}

static void try_settings(const uint8_t *data, size_t size)
{
    write_file("pmud.conf", data, size);
    SCOPED(settings_done) Settings settings = {0};
    if (!ACCEPTED(settings_read("pmud.conf", /* optional */ false, /* db */ NULL, &settings, &error)))
        return;
    REQUIRE(settings.retention.max_bytes >= RETENTION_MIN_BYTES && settings.max_series > 0);
    const char *name;
    json_t *json;
    json_object_foreach (settings.sessions, name, json) {
        SCOPED(session_spec_done) SessionSpec spec = {0};
        REQUIRE_OK(session_name_check(name, &error) ?: session_spec_read(json, &spec, &error));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct {
        uint8_t letter;
        void (*try)(const char *text);
    } parsers[] = {{'t', try_time},   {'d', try_duration}, {'c', try_cpus}, {'s', try_size},
                   {'b', try_base64}, {'p', try_pressure}, {'u', try_text}};
    if (size == 0)
        return 0;
    SCOPED(free) char *text = input_text(data + 1, size - 1);
    for (size_t i = 0; i < LENGTH_OF(parsers); i++)
        if (data[0] == parsers[i].letter)
            parsers[i].try(text);
    if (data[0] == 'C')
        try_settings(data + 1, size - 1);
    return 0;
}
