#include "api/long_list.h"

#include "api/reply_writer.h"
#include "views/views.h"

#define MAX_ITEMS_IN_ONE 10000
#define BYTES_PER_ITEM 3072

static int send_items(LongList *list, const NoteList *notes, bool continues, Error *error)
{
    json_t *items = STEAL(list->items) ?: json_array();
    json_t *reply = json_pack("{so so}", "session", json_text(list->session), list->member, items);
    if (notes && notes->count > 0)
        note_put_in_reply(notes, reply);
    ReplyWriter reply_writer = reply_writer_for(list->call);
    return views_send(&reply_writer, reply, continues, error);
}

int long_list_add(void *context, json_t *items, Error *error)
{
    LongList *list = context;
    int r = 0;
    if (list->call->more && json_array_size(list->items) > 0)
        r = send_items(list, NULL, /* continues */ true, error);
    if (r < 0)
        return r;
    size_t count = json_array_size(list->items) + json_array_size(items);
    if (count > MAX_ITEMS_IN_ONE)
        return error_set(error, ERROR_LIMIT, "one reply holds at most %d %s; call with 'more' to get several",
                         MAX_ITEMS_IN_ONE, list->member);
    if (!list->items)
        list->items = json_array();
    json_array_extend(list->items, items);
    return memory_charge_set(&list->charge, count * BYTES_PER_ITEM, error);
}

int long_list_finish(LongList *list, const NoteList *notes, Error *error)
{
    return send_items(list, notes, /* continues */ false, error);
}

void long_list_done(LongList *list)
{
    json_decref(list->items);
    memory_charge_done(&list->charge);
}
