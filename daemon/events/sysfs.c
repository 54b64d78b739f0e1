#include "events/sysfs.h"

#include <fnmatch.h>

#include "host/sysroot.h"
#include "lib/nearest.h"
#include "lib/text.h"

#define FIRST_TOPDOWN_CONFIG 0x8000
#define TOPDOWN_INDEX_BITS 0x700
#define TOR_INSERTS 0x35
#define TOR_OCCUPANCY 0x36
#define TOR_FILTERS_THREADS (1 << 19)

static bool is_event_file(const char *name)
{
    return is_plain_word(name) && fnmatch("*.@(scale|unit|snapshot|per-pkg)", name, FNM_EXTMATCH) != 0;
}

bool sysfs_event_read(const Pmu *pmu, const char *name, NamedEvent *ret)
{
    if (!is_event_file(name))
        return false;
    char *terms = sysroot_read(PMU_DIRECTORY "/%s/events/%s", pmu->name, name);
    if (!terms) {
        SCOPED(free) char *lower = lower_case(name);
        return !text_equal(lower, name) && sysfs_event_read(pmu, lower, ret);
    }
    SCOPED(free) char *scale = sysroot_read(PMU_DIRECTORY "/%s/events/%s.scale", pmu->name, name);
    *ret = (NamedEvent){
        .terms = terms,
        .unit = sysroot_read(PMU_DIRECTORY "/%s/events/%s.unit", pmu->name, name),
        .scale = scale ? strtod(scale, NULL) : 0,
        .gauge = sysroot_read_number(0, PMU_DIRECTORY "/%s/events/%s.snapshot", pmu->name, name),
    };
    return true;
}

void sysfs_event_names(const Pmu *pmu, Strings *names)
{
    SCOPED(strings_done) Strings files = {0};
    sysroot_list(&files, PMU_DIRECTORY "/%s/events", pmu->name);
    ARRAY_FOREACH (file, files)
        if (is_event_file(*file))
            strings_add(names, *file);
}

void named_event_done(NamedEvent *event)
{
    free(event->terms);
    free(event->unit);
}

static __u64 *config_word(struct perf_event_attr *attr, const char *name)
{
    if (text_equal(name, "config"))
        return &attr->config;
    if (text_equal(name, "config1"))
        return &attr->config1;
    return text_equal(name, "config2") ? &attr->config2 : NULL;
}

/* Such as config:0-7,32-35. Every PMU takes a whole config word as a term. */
static char *format_read(const Pmu *pmu, const char *term)
{
    if (config_word(&(struct perf_event_attr){0}, term))
        return xasprintf("%s:0-63", term);
    return is_plain_word(term) ? sysroot_read(PMU_DIRECTORY "/%s/format/%s", pmu->name, term) : NULL;
}

bool sysfs_has_term(const Pmu *pmu, const char *name)
{
    SCOPED(free) char *format = format_read(pmu, name);
    return format;
}

static int unknown_term(const Pmu *pmu, const char *name, Error *error)
{
    SCOPED(strings_done) Strings names = {0};
    sysroot_list(&names, PMU_DIRECTORY "/%s/format", pmu->name);
    Nearest nearest = {.typed = name};
    ARRAY_FOREACH (known, names)
        nearest_offer(&nearest, *known);
    nearest_offer(&nearest, "config");
    nearest_offer(&nearest, "name");
    SCOPED(free) char *kind = xasprintf("%s term", pmu->name);
    return nearest_error(&nearest, kind, error);
}

static int place_term(const Pmu *pmu, const Term *term, struct perf_event_attr *attr, Error *error)
{
    SCOPED(free) char *format = format_read(pmu, term->name);
    if (!format)
        return unknown_term(pmu, term->name, error);

    uint64_t value = 1;
    if (text_equal(term->value, "?"))
        return error_set(error, ERROR_USAGE, "it needs a value for its term '%s'", term->name);
    if (term->value && !parse_unsigned(term->value, 0, &value))
        return error_set(error, ERROR_USAGE, "the term '%s' needs a number, not '%s'", term->name, term->value);

    char *positions = format;
    __u64 *word = config_word(attr, strsep(&positions, ":"));
    CpuSet bits; /* Bits are listed as CPUs are. */
    if (!word || !positions || cpuset_parse(positions, &bits, NULL) < 0 || cpuset_next(&bits, 64) >= 0)
        return error_set(error, ERROR_USAGE, "%s puts the term '%s' where pmud cannot", pmu->name, term->name);
    CPUSET_FOREACH (bit, &bits) {
        *word |= (value & 1) << bit;
        value >>= 1;
    }
    if (value)
        return error_set(error, ERROR_USAGE, "%s=%s does not fit the %d bits that %s has for it", term->name,
                         term->value, cpuset_count(&bits), pmu->name);
    return 0;
}

/* Skylake's caching agents keep the filter of their TOR events in the upper half of config1, and the driver drops the
 * lower half unless threads are filtered. Some of the kernel's own events and metrics give it in the lower half. */
static void raise_tor_filter(const Pmu *pmu, struct perf_event_attr *attr)
{
    uint8_t event = attr->config & 0xff;
    bool only_lower = attr->config1 != 0 && attr->config1 <= UINT32_MAX;
    if (only_lower && (event == TOR_INSERTS || event == TOR_OCCUPANCY) && !(attr->config & TOR_FILTERS_THREADS) &&
        pmu_is_box_of(pmu, "uncore_cha") && sysfs_has_term(pmu, "filter_opc0"))
        attr->config1 <<= 32;
}

int sysfs_encode(const Pmu *pmu, const Terms *terms, struct perf_event_attr *ret, Error *error)
{
    struct perf_event_attr attr = {.type = pmu->type};
    ARRAY_FOREACH (term, *terms) {
        int r = place_term(pmu, term, &attr, error);
        if (r < 0)
            return r;
    }
    raise_tor_filter(pmu, &attr);
    *ret = attr;
    return 0;
}

bool sysfs_flag_is_set(const Encoding *encoding, const char *term)
{
    struct perf_event_attr flag = {0};
    return sysfs_has_term(&encoding->pmu, term) &&
           place_term(&encoding->pmu, &(Term){.name = (char *)term}, &flag, NULL) == 0 &&
           (flag.config & encoding->attr.config);
}

uint64_t sysfs_low_configs(const Pmu *pmu)
{
    SCOPED(strings_done) Strings names = {0};
    sysfs_event_names(pmu, &names);
    uint64_t configs = 0;
    ARRAY_FOREACH (name, names) {
        SCOPED(free) char *terms = sysroot_read(PMU_DIRECTORY "/%s/events/%s", pmu->name, *name);
        const char *code = terms ? text_after(terms, "event=") : NULL;
        uint64_t config;
        if (code && parse_unsigned(code, 0, &config) && config < 64)
            configs |= UINT64_C(1) << config;
    }
    return configs;
}

Role sysfs_role(const Encoding *encoding)
{
    uint64_t config = encoding->attr.config;
    bool topdown = (config & ~(uint64_t)TOPDOWN_INDEX_BITS) == FIRST_TOPDOWN_CONFIG;
    if (encoding->pmu.kind != PMU_CORE || encoding->attr.type != encoding->pmu.type ||
        (config != SLOTS_CONFIG && !topdown))
        return ROLE_PLAIN;
    SCOPED(named_event_done) NamedEvent slots = {0};
    if (!sysfs_event_read(&encoding->pmu, "slots", &slots))
        return ROLE_PLAIN;
    return topdown ? ROLE_TOPDOWN : ROLE_SLOTS;
}
