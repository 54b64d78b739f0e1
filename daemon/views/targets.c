/* The view `targets`: each name once, with its latest label. The store may report a target many times, so the names
 * have to be gathered before any is sent. Where there are too many for that, it gathers one part of them at a time. */
#include "lib/budget.h"
#include "lib/log.h"
#include "lib/text.h"
#include "query/damage.h"
#include "views/views.h"

#define MAX_TARGETS_AT_ONCE 150000
#define ROWS_PER_REPLY 2048
/* With its names, and its places in the list and the map. */
#define BYTES_PER_TARGET 512

typedef struct {
    const TargetListing *listing;
    HashPart part;
    size_t visits, work;
    bool overflowed; /* From then on it only counts the visits. */
    bool has_machine;
    LostTimes lost;
    ARRAY(Target *) targets;
    Map places[TARGET_KIND_COUNT]; /* From a name to its index in `targets`, plus one. */
    MemoryCharge charge;
    Error *error;
} TargetGathering;

static void gathering_done(TargetGathering *gathering)
{
    ARRAY_FOREACH (target, gathering->targets)
        target_unref(*target);
    free(gathering->targets.items);
    for (TargetKind kind = 0; kind < TARGET_KIND_COUNT; kind++)
        map_done(&gathering->places[kind]);
    memory_charge_done(&gathering->charge);
}

DEFINE_SCOPED_VALUE(TargetGathering, gathering_done)

static bool is_asked_for(const TargetListing *listing, Scope scope, const char *name)
{
    return (!listing->scope || text_equal(listing->scope, scope_names[scope])) &&
           (!listing->target || text_equal(listing->target, name));
}

static int keep_target(TargetGathering *gathering, Target *target)
{
    Map *places = &gathering->places[target->kind];
    size_t place = (uintptr_t)map_get_named(places, target->name);
    if (place == 0) {
        ARRAY_PUSH(gathering->targets, NULL);
        place = gathering->targets.count;
    }
    SCOPED(target_unref) Target *earlier = gathering->targets.items[place - 1];
    gathering->targets.items[place - 1] = target_ref(target);
    map_put_named(places, target->name, (void *)place);
    gathering->overflowed = gathering->part.count == 1 && gathering->targets.count > MAX_TARGETS_AT_ONCE;
    return memory_charge_set(&gathering->charge, gathering->targets.count * BYTES_PER_TARGET, gathering->error);
}

static int gather(void *context, Target *target)
{
    TargetGathering *gathering = context;
    const KindInfo *info = &kind_infos[target->kind];
    int r = reply_writer_poll(gathering->listing->reply_writer, &gathering->work, 1, gathering->error);
    gathering->has_machine |= info->sums_into_machine;
    /* Of the machine's parts, only CPUs have rows under their own names. */
    if (r < 0 || !kind_has_rows(target->kind) || (info->sums_into_machine && target->kind != TARGET_CPU))
        return r;
    if (!is_asked_for(gathering->listing, info->scope, target->name))
        return 0;
    gathering->visits++;
    if (gathering->overflowed || !hash_part_has(gathering->part, name_hash(target->name)))
        return 0;
    return keep_target(gathering, target);
}

static void gather_lost(void *context, int64_t since_ns, int64_t until_ns)
{
    TargetGathering *gathering = context;
    lost_times_add(&gathering->lost, (TimeRange){since_ns, until_ns}, /* continues */ false);
}

static json_t *describe(const SessionRecord *session, const Target *target)
{
    const KindInfo *info = &kind_infos[target->kind];
    json_t *row = json_pack("{so ss so so}", "session", json_text(session->name), "scope", scope_names[info->scope],
                            "target", json_text(target->name), "label", json_text(target->label));
    if (info->has_place)
        json_object_update_new(row, json_pack("{si si si}", "socket", target->place.socket, "node", target->place.node,
                                              "core", target->place.core));
    if (target->aliases.count > 0) {
        SCOPED(json_decref) json_t *aliases = json_from_strings(&target->aliases);
        json_object_set_new(row, "aliases", views_json_text(aliases));
    }
    return row;
}

static int send_gathered(const TargetGathering *gathering, const SessionRecord *session, Error *error)
{
    const TargetListing *listing = gathering->listing;
    SCOPED(json_decref) json_t *rows = json_array();
    if (gathering->has_machine && gathering->part.index == 0 && is_asked_for(listing, SCOPE_SYSTEM, "all"))
        json_array_append_new(
            rows, json_pack("{so ss ss}", "session", json_text(session->name), "scope", "system", "target", "all"));
    ARRAY_FOREACH (target, gathering->targets) {
        json_array_append_new(rows, describe(session, *target));
        if (json_array_size(rows) < ROWS_PER_REPLY)
            continue;
        int r = views_send(listing->reply_writer, json_pack("{sO}", "rows", rows), /* continues */ true, error);
        if (r < 0)
            return r;
        json_array_clear(rows);
    }
    return views_send(listing->reply_writer, json_pack("{sO}", "rows", rows), /* continues */ true, error);
}

static KindSet kinds_asked_for(const TargetListing *listing)
{
    KindSet kinds = 0;
    for (Scope scope = 0; scope < SCOPE_COUNT; scope++)
        if (!listing->scope || text_equal(listing->scope, scope_names[scope]))
            kinds |= kinds_of_scope(scope);
    /* There can be millions, and they have a view of their own. */
    return kinds & ~KIND_BIT(TARGET_PROCESS);
}

/* Returns 0 once the part is sent, or else how many parts the names need. */
static int send_part(const TargetListing *listing, const SessionRecord *session, HashPart part, Error *error)
{
    SCOPED(gathering_done) TargetGathering gathering = {.listing = listing, .part = part, .error = error};
    TargetSearch search = targets_of_session(session->id, gather, &gathering);
    search.kinds = kinds_asked_for(listing);
    search.lost = gather_lost;
    if (!search.kinds)
        return 0;
    int r = store_visit_targets(listing->store, &search, error);
    if (r < 0)
        return r;
    lost_times_note(&gathering.lost, "intervals", "targets that lived only then are not listed", listing->notes);
    if (gathering.overflowed)
        return MIN(gathering.visits / MAX_TARGETS_AT_ONCE + 1, MAX_HASH_PARTS);
    return send_gathered(&gathering, session, error);
}

int views_send_targets(const TargetListing *listing, const SessionRecord *session, Error *error)
{
    int parts = send_part(listing, session, HASH_PART_ALL, error);
    if (parts <= 0)
        return parts;
    log_debug("listing the targets of session '%s' in %d parts", session->name, parts);
    int r = 0;
    for (int index = 0; r == 0 && index < parts; index++)
        r = send_part(listing, session, (HashPart){index, parts}, error);
    return r;
}
