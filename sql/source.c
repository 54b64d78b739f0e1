#include "sql/source.h"

#include "proto/interface.h"
#include "proto/note.h"

int reply_stream_open(ViewSource *source, const char *method, json_t *parameters, ReplyStream *stream, Error *error)
{
    reply_stream_close(stream);
    int socket = source->call(source, method, parameters, &stream->call, error);
    json_decref(parameters);
    if (socket < 0)
        return socket;
    stream->source = source;
    stream->method = method;
    stream->reader = (VarlinkReader){.socket = socket, .limit = VARLINK_MAX_REPLY_BYTES};
    return 0;
}

static void take_note(ViewSource *source, const json_t *parameters)
{
    SCOPED(note_list_done) NoteList notes = {0};
    note_add_from_reply(&notes, parameters);
    ARRAY_FOREACH (note, notes) {
        if (note->code == NOTE_DAMAGED && source->warn)
            source->warn(note->text);
        else
            source->note(note->text);
    }
    const json_t *read = json_object_get(parameters, "read");
    source->effort.scans += json_get_integer(read, "scans");
    source->effort.intervals += json_get_integer(read, "intervals");
    source->effort.samples += json_get_integer(read, "samples");
}

int reply_stream_next(ReplyStream *stream, json_t **ret, Error *error)
{
    if (!stream->source || stream->ended)
        return 0;
    int r = interface_receive(&stream->reader, stream->method, ret, error);
    if (r < 0)
        return r;
    take_note(stream->source, *ret);
    stream->ended = r == 0;
    return 1;
}

void reply_stream_close(ReplyStream *stream)
{
    if (!stream->source)
        return;
    close(stream->reader.socket);
    varlink_reader_done(&stream->reader);
    if (stream->source->hang_up)
        stream->source->hang_up(stream->call);
    *stream = (ReplyStream){0};
}
