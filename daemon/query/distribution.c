#include "query/distribution.h"

#include <math.h>
#include <string.h>

#define MAX_BINS 512

/* The leading bits of the number, arranged to sort as numbers do. */
static uint64_t bin_key(const Distribution *distribution, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof(bits));
    return (bits >> 63 ? ~bits : bits | UINT64_C(1) << 63) >> distribution->dropped_bits;
}

static void merge(Bin *bin, Bin other)
{
    bin->highest = MAX(bin->highest, other.highest);
    bin->weight += other.weight;
}

static void coarsen(Distribution *distribution)
{
    distribution->dropped_bits++;
    Bin *last = distribution->bins.items;
    for (size_t i = 1; i < distribution->bins.count; i++) {
        Bin bin = distribution->bins.items[i];
        if (bin_key(distribution, bin.highest) == bin_key(distribution, last->highest))
            merge(last, bin);
        else
            *++last = bin;
    }
    distribution->bins.count = last - distribution->bins.items + 1;
}

void distribution_add(Distribution *distribution, double value, uint64_t weight)
{
    while (distribution->bins.count == MAX_BINS)
        coarsen(distribution);
    distribution->weight += weight;

    uint64_t key = bin_key(distribution, value);
    size_t low = 0, count = distribution->bins.count;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (bin_key(distribution, distribution->bins.items[middle].highest) < key)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < count && bin_key(distribution, distribution->bins.items[low].highest) == key) {
        merge(&distribution->bins.items[low], (Bin){value, weight});
        return;
    }
    *ARRAY_OPEN_GAP(distribution->bins, low) = (Bin){value, weight};
}

double distribution_percentile(const Distribution *distribution, unsigned percent)
{
    uint64_t below = 0;
    ARRAY_FOREACH (bin, distribution->bins) {
        below += bin->weight;
        if (100 * below >= percent * distribution->weight)
            return bin->highest;
    }
    return NAN;
}

void distribution_done(Distribution *distribution)
{
    free(distribution->bins.items);
}
