#include "model/frame.h"

Frame *frame_new(Layout *layout, Roster *roster)
{
    Frame *frame = xcalloc(1, sizeof(*frame));
    frame->references = 1;
    frame->layout = layout_ref(layout);
    frame->roster = roster_ref(roster);
    frame->intervals = 1;
    return frame;
}

Frame *frame_ref(Frame *frame)
{
    frame->references++;
    return frame;
}

void frame_unref(Frame *frame)
{
    if (!frame || --frame->references > 0)
        return;
    layout_unref(frame->layout);
    roster_unref(frame->roster);
    free(frame->phase);
    free(frame->samples.items);
    free(frame->spreads);
    free(frame->present_ns);
    free(frame);
}
