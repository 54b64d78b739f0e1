#include "collect/tally.h"

void tally_add(Tally *tally, uint64_t count, uint64_t enabled_ns, uint64_t running_ns)
{
    tally->enabled_ns += enabled_ns;
    if (enabled_ns > 0 && running_ns == 0) {
        tally->uncounted_ns += enabled_ns;
        return;
    }
    tally->measured |= enabled_ns > 0 || count > 0;
    tally->running_ns += MIN(running_ns, enabled_ns);
    tally->count += count;
    tally->value += running_ns < enabled_ns ? (uint64_t)((unsigned __int128)count * enabled_ns / running_ns) : count;
}

void tallies_merge(Tally *sums, const Tally *parts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        sums[i].count += parts[i].count;
        sums[i].value += parts[i].value;
        sums[i].enabled_ns += parts[i].enabled_ns;
        sums[i].running_ns += parts[i].running_ns;
        sums[i].uncounted_ns += parts[i].uncounted_ns;
        sums[i].estimated |= parts[i].estimated;
        sums[i].measured |= parts[i].measured;
        sums[i].missing |= parts[i].missing;
    }
}

Sample tally_sample(const Tally *tally, uint32_t target, size_t column)
{
    Sample sample = {
        .target = target, .column = column, .coverage = COVERAGE_FULL, .count = tally->count, .value = tally->value};
    if (tally->running_ns < tally->enabled_ns) {
        sample.quality = QUALITY_SCALED;
        sample.coverage = (unsigned __int128)tally->running_ns * COVERAGE_FULL / tally->enabled_ns;
    }
    if (tally->estimated)
        sample.quality = QUALITY_SCALED;
    /* A cgroup may have run on one CPU only while its group was off. Its other CPUs then give the rate for that time.
     */
    uint64_t counted_ns = tally->enabled_ns - tally->uncounted_ns;
    if (tally->uncounted_ns > 0 && counted_ns > 0)
        sample.value += (unsigned __int128)tally->value * tally->uncounted_ns / counted_ns;
    if (tally->missing || (tally->uncounted_ns > 0 && counted_ns == 0))
        sample.quality = tally->measured ? QUALITY_PARTIAL : QUALITY_UNKNOWN;
    if (sample.quality == QUALITY_UNKNOWN)
        sample.coverage = 0;
    return sample;
}
