#include "events/catalog.h"

#include <sys/stat.h>

#include "events/libpfm.h"
#include "events/tracepoints.h"
#include "lib/log.h"
#include "lib/text.h"

/* Callers choose the events that are probed, so the cache of results needs a bound. */
#define MAX_CACHED_PROBES 1024

typedef struct {
    char *cpuid;
    struct timespec changed; /* Of its mapfile. */
    EventTable *table;
} LoadedTable;

struct EventCatalog {
    char *event_dir;
    pthread_mutex_t tables_lock;
    ARRAY(LoadedTable) tables; /* Outdated ones stay, as other threads may be reading them. */
    pthread_mutex_t lock;      /* Guards the rest. */
    int tracepoints;
    json_t *probe_cache;
};

EventCatalog *event_catalog_new(const char *event_dir)
{
    libpfm_prepare();
    EventCatalog *catalog = xcalloc(1, sizeof(*catalog));
    *catalog = (EventCatalog){
        .event_dir = xstrdup(event_dir),
        .tables_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .tracepoints = -1,
        .probe_cache = json_object(),
    };
    return catalog;
}

void event_catalog_free(EventCatalog *catalog)
{
    if (!catalog)
        return;
    ARRAY_FOREACH (loaded, catalog->tables) {
        free(loaded->cpuid);
        event_table_free(loaded->table);
    }
    free(catalog->tables.items);
    close_scoped(&catalog->tracepoints);
    json_decref(catalog->probe_cache);
    free(catalog->event_dir);
    free(catalog);
}

json_t *event_catalog_metrics(EventCatalog *catalog, const Host *host)
{
    return event_table_metrics(catalog->event_dir, host->cpuid ?: "");
}

const EventTable *event_catalog_table(EventCatalog *catalog, const char *cpuid)
{
    cpuid = cpuid ?: "";
    SCOPED(free) char *mapfile = mapfile_path(catalog->event_dir, cpuid);
    struct stat status;
    struct timespec changed = stat(mapfile, &status) == 0 ? status.st_ctim : (struct timespec){0};

    LOCK_SCOPE(&catalog->tables_lock);
    ARRAY_FOREACH (loaded, catalog->tables)
        if (text_equal(loaded->cpuid, cpuid) && loaded->changed.tv_sec == changed.tv_sec &&
            loaded->changed.tv_nsec == changed.tv_nsec)
            return loaded->table;
    EventTable *table = event_table_load(catalog->event_dir, cpuid);
    if (table->folder)
        log_debug("CPU %s has %zu vendor events in %s", cpuid, table->events.count, table->folder);
    else
        log_debug("CPU %s has no vendor events: %s", cpuid, table->problems.items[0]);
    for (size_t i = 0; table->folder && i < table->problems.count; i++)
        log_warning("%s", table->problems.items[i]);
    ARRAY_PUSH(catalog->tables, (LoadedTable){xstrdup(cpuid), changed, table});
    return table;
}

int event_catalog_tracepoints(EventCatalog *catalog)
{
    LOCK_SCOPE(&catalog->lock);
    if (catalog->tracepoints < 0)
        catalog->tracepoints = tracepoints_open();
    return catalog->tracepoints;
}

int64_t event_catalog_cache_get(EventCatalog *catalog, const char *key)
{
    LOCK_SCOPE(&catalog->lock);
    return json_get_integer(catalog->probe_cache, key);
}

void event_catalog_cache_set(EventCatalog *catalog, const char *key, int64_t value)
{
    LOCK_SCOPE(&catalog->lock);
    if (json_object_size(catalog->probe_cache) >= MAX_CACHED_PROBES)
        json_object_clear(catalog->probe_cache);
    if (value)
        json_object_set_new_nocheck(catalog->probe_cache, key, json_integer(value));
    else
        json_object_del(catalog->probe_cache, key);
}
