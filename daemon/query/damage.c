#include "query/damage.h"

#include <assert.h>

#include "lib/log.h"
#include "lib/timestamp.h"

void lost_times_add(LostTimes *times, TimeRange range, bool continues)
{
    log_debug("query: passing over damage from %s to %s", timestamp_format(range.since_ns).text,
              timestamp_format(range.until_ns).text);
    for (LostRange *lost = times->ranges; lost < times->ranges + times->count; lost++) {
        if (range.since_ns < lost->range.until_ns && lost->range.since_ns < range.until_ns) {
            lost->range = time_range_join(lost->range, range);
            return;
        }
    }
    LostRange *last = times->count > 0 ? &times->ranges[times->count - 1] : NULL;
    bool adjoins = continues && last && llabs(range.since_ns - last->range.until_ns) <= NS_PER_MINUTE;
    if (!adjoins && times->count < MAX_LOST_RANGES) {
        times->ranges[times->count++] = (LostRange){.range = range};
        return;
    }
    assert(last);
    last->range = time_range_join(last->range, range);
    last->in_part |= !adjoins;
}

void lost_times_note(const LostTimes *times, const char *what, const char *consequence, NoteList *notes)
{
    for (const LostRange *lost = times->ranges; lost < times->ranges + times->count; lost++)
        note_add(notes, NOTE_DAMAGED, "%sthe %s from %s to %s are lost to damage in the store, so %s",
                 lost->in_part ? "some of " : "", what, timestamp_format(lost->range.since_ns).text,
                 timestamp_format(lost->range.until_ns).text, consequence);
}
