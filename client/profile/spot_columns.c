#include "client/profile/spot_columns.h"

#include "client/profile/abbreviate.h"
#include "lib/text.h"

/* Alignments for as many columns of numbers as any table has. */
#define NUMBERS "rrrrrrrr"

/* Compared processes and threads have only their names. */
static const char *alignments_of(RankRequest request)
{
    if (request.by <= RANK_BY_LINE)
        return NUMBERS "ll";
    if (request.by == RANK_BY_MODULE || request.comparable)
        return NUMBERS "l";
    return request.by == RANK_BY_PROCESS ? NUMBERS "rl" : NUMBERS "rrl";
}

Table *spot_table_new(size_t numbers, RankRequest request)
{
    assert(numbers <= strlen(NUMBERS));
    Table *table = table_new(alignments_of(request) + strlen(NUMBERS) - numbers);
    table_set_abbreviator(table, function_abbreviate);
    return table;
}

void spot_add_headings(Table *table, RankRequest request, bool python)
{
    if (request.by <= RANK_BY_LINE) {
        table_add_texts(table, request.by == RANK_BY_LINE ? "LINE" : python ? "FILE" : "MODULE");
        table_add_texts(table, request.callers_of ? "CALLER" : request.callees_of ? "CALLEE" : "FUNCTION");
    } else if (request.by == RANK_BY_MODULE) {
        table_add_texts(table, "MODULE");
    } else {
        if (!request.comparable)
            table_add_texts(table, "PID", request.by == RANK_BY_THREAD ? "TID" : NULL);
        table_add_texts(table, request.by == RANK_BY_THREAD ? "THREAD" : "COMMAND");
    }
}

void spot_add_cells(Table *table, const HotSpot *spot, RankRequest request)
{
    const ProfileFrame *frame = spot->frame;
    if (request.by <= RANK_BY_LINE) {
        SCOPED(free) char *place = request.by == RANK_BY_LINE ? frame_place(frame) : NULL;
        const char *origin = text_equal(frame->kind, "python") ? frame->file : frame->module;
        table_add_texts(table, place ?: basename(origin ?: "-"), frame->function);
    } else if (request.by == RANK_BY_MODULE) {
        table_add_texts(table, frame_module(frame));
    } else {
        if (!request.comparable)
            table_add(table, "%d", spot->thread->pid);
        if (!request.comparable && request.by == RANK_BY_THREAD)
            table_add(table, "%d", spot->thread->tid);
        table_add_texts(table, spot->command);
    }
}

json_t *spot_to_json(const HotSpot *spot, RankRequest request)
{
    const ProfileFrame *frame = spot->frame;
    if (request.by == RANK_BY_MODULE)
        return json_pack("{s:s}", "module", frame_module(frame));
    if (request.by <= RANK_BY_LINE) {
        json_t *row = json_pack("{s:s, s:s, s:s?, s:s?}", "function", frame->function, "kind", frame->kind, "module",
                                frame->module, "file", frame->file);
        if (request.by == RANK_BY_LINE)
            json_object_set_new(row, "line", frame->line > 0 ? json_integer(frame->line) : json_null());
        return row;
    }
    json_t *row = json_pack("{s:s}", "command", spot->command);
    if (!request.comparable)
        json_object_set_new(row, "pid", json_integer(spot->thread->pid));
    if (!request.comparable && request.by == RANK_BY_THREAD)
        json_object_set_new(row, "tid", json_integer(spot->thread->tid));
    return row;
}

void spot_print_left_out(size_t count, FILE *out)
{
    if (count > 0)
        fprintf(out, "and %zu more: see 'pmuctl profile --top N'\n", count);
}
