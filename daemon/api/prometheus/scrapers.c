/* A server is known by its connection, since the replicas of a pair may share an address. Taking a known server for a
 * new one costs only the first counts of the series that began since its last scrape. The opposite mistake would show
 * it 0 after a higher value, which rate() takes for a reset and counts twice. So a new connection takes over a slot
 * only if that slot's connection has closed and had the origin's latest scrape. */
#include "api/prometheus/scrapers.h"

#include "lib/array.h"
#include "lib/text.h"

_Static_assert(MAX_SCRAPERS <= 8 * sizeof(ScraperSet), "ScraperSet needs a bit for each slot");

static void free_slot(ScraperSlot *slot)
{
    free(slot->origin);
    *slot = (ScraperSlot){0};
}

static ScraperSlot *find_slot(Scrapers *scrapers, const void *connection, const char *origin)
{
    ScraperSlot *latest = NULL;
    for (ScraperSlot *slot = scrapers->slots; slot < scrapers->slots + MAX_SCRAPERS; slot++) {
        if (!text_equal(slot->origin, origin))
            continue;
        if (slot->connection == connection)
            return slot;
        if (!latest || slot->last_ns > latest->last_ns)
            latest = slot;
    }
    return latest && !latest->connection ? latest : NULL;
}

/* A free slot, or else the one that has gone longest without a scrape. */
static ScraperSlot *take_slot(Scrapers *scrapers, const char *origin)
{
    ScraperSlot *oldest = scrapers->slots;
    for (ScraperSlot *slot = scrapers->slots; slot < scrapers->slots + MAX_SCRAPERS; slot++)
        if (slot->last_ns < oldest->last_ns)
            oldest = slot;
    free_slot(oldest);
    oldest->origin = xstrdup(origin);
    return oldest;
}

PageReader scrapers_identify(Scrapers *scrapers, const void *connection, const char *origin, int64_t now_ns)
{
    assert(connection && now_ns > 0);
    for (size_t i = 0; i < MAX_SCRAPERS; i++)
        if (now_ns - scrapers->slots[i].last_ns > MAX_SCRAPE_INTERVAL_NS)
            free_slot(&scrapers->slots[i]);

    PageReader reader = {0};
    if (origin) {
        ScraperSlot *known = find_slot(scrapers, connection, origin), *slot = known ?: take_slot(scrapers, origin);
        slot->connection = connection;
        slot->interval_ns = known ? now_ns - slot->last_ns : 0;
        slot->last_ns = now_ns;
        reader = (PageReader){.self = (ScraperSet)1 << (slot - scrapers->slots), .is_new = !known};
    }
    for (size_t i = 0; i < MAX_SCRAPERS; i++) {
        if (!scrapers->slots[i].origin)
            continue;
        reader.active.all |= (ScraperSet)1 << i;
        reader.active.longest_interval_ns = MAX(reader.active.longest_interval_ns, scrapers->slots[i].interval_ns);
    }
    return reader;
}

void scrapers_disconnect(Scrapers *scrapers, const void *connection)
{
    for (size_t i = 0; i < MAX_SCRAPERS; i++)
        if (scrapers->slots[i].connection == connection)
            scrapers->slots[i].connection = NULL;
}

void scrapers_done(Scrapers *scrapers)
{
    for (size_t i = 0; i < MAX_SCRAPERS; i++)
        free_slot(&scrapers->slots[i]);
}
