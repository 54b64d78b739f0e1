#include "events/catalog.h"

#include <sys/stat.h>

#include "events/libpfm.h"
#include "events/tracepoints.h"
#include "lib/log.h"
#include "lib/text.h"

/* Callers choose the events that are probed, so the memory of them needs a bound. */
#define MAX_FACTS 1024

typedef struct {
    char *cpuid;
    struct timespec changed; /* Of its mapfile. */
    EventTable *table;
} LoadedTable;

struct EventCatalog {
    char *event_dir;
    pthread_mutex_t tables_lock;
    ARRAY(LoadedTable) tables; /* Outdated ones stay, as other threads may be reading them. */
    pthread_mutex_t lock;
    int tracepoints;
    json_t *facts;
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
        .facts = json_object(),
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
    json_decref(catalog->facts);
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

int64_t event_catalog_recall(EventCatalog *catalog, const char *fact)
{
    LOCK_SCOPE(&catalog->lock);
    return json_get_integer(catalog->facts, fact);
}

void event_catalog_note(EventCatalog *catalog, const char *fact, int64_t value)
{
    LOCK_SCOPE(&catalog->lock);
    if (json_object_size(catalog->facts) >= MAX_FACTS)
        json_object_clear(catalog->facts);
    if (value)
        json_object_set_new_nocheck(catalog->facts, fact, json_integer(value));
    else
        json_object_del(catalog->facts, fact);
}
