#include "store/metadata.h"

const char *const session_state_names[] = {"running", "paused", "stopped", "interrupted", NULL};

SessionRecord session_record_copy(const SessionRecord *record)
{
    SessionRecord copy = *record;
    copy.name = xstrdup(record->name);
    copy.reason = xstrdup(record->reason);
    copy.details = json_deep_copy(record->details);
    return copy;
}

void session_record_done(SessionRecord *record)
{
    free(record->name);
    free(record->reason);
    json_decref(record->details);
    *record = (SessionRecord){0};
}

void session_records_done(SessionRecords *records)
{
    ARRAY_FOREACH (record, *records)
        session_record_done(record);
    free(records->items);
    *records = (SessionRecords){0};
}

void mark_done(Mark *mark)
{
    free(mark->text);
    json_decref(mark->details);
}

void marks_done(Marks *marks)
{
    ARRAY_FOREACH (mark, *marks)
        mark_done(mark);
    free(marks->items);
    *marks = (Marks){0};
}

void layouts_done(Layouts *layouts)
{
    ARRAY_FOREACH (layout, *layouts)
        layout_unref(*layout);
    free(layouts->items);
    *layouts = (Layouts){0};
}
