#include "client/formats/trace_writer.h"

#define MICROSECOND_DECIMALS 3

static void begin_event(TraceWriter *writer, char phase, TraceTrack track, const char *name)
{
    Buffer *text = &writer->text;
    buffer_add(text, writer->has_events ? ",\n{\"ph\":\"" : "\n{\"ph\":\"");
    writer->has_events = true;
    buffer_add_char(text, phase);
    buffer_add(text, "\",\"pid\":");
    buffer_add_integer(text, track.pid);
    buffer_add(text, ",\"tid\":");
    buffer_add_integer(text, track.tid);
    buffer_add(text, ",\"name\":");
    buffer_add_json(text, name);
}

static void add_category_and_time(Buffer *text, const char *category, int64_t time_ns)
{
    buffer_add(text, ",\"cat\":");
    buffer_add_json(text, category);
    buffer_add(text, ",\"ts\":");
    buffer_add_decimal(text, time_ns, MICROSECOND_DECIMALS);
}

static void name_track(TraceWriter *writer, TraceTrack track, const char *kind, const char *name)
{
    begin_event(writer, 'M', track, kind);
    buffer_add(&writer->text, ",\"args\":{\"name\":");
    buffer_add_json(&writer->text, name);
    buffer_add(&writer->text, "}}");
}

void trace_name_process(TraceWriter *writer, int pid, const char *name)
{
    name_track(writer, (TraceTrack){pid, pid}, "process_name", name);
}

void trace_name_thread(TraceWriter *writer, TraceTrack track, const char *name)
{
    name_track(writer, track, "thread_name", name);
}

void trace_span(TraceWriter *writer, TraceTrack track, const char *category, const char *name, int64_t start_ns,
                int64_t length_ns)
{
    begin_event(writer, 'X', track, name);
    add_category_and_time(&writer->text, category, start_ns);
    buffer_add(&writer->text, ",\"dur\":");
    buffer_add_decimal(&writer->text, length_ns, MICROSECOND_DECIMALS);
    buffer_add_char(&writer->text, '}');
}

void trace_instant(TraceWriter *writer, TraceTrack track, const char *category, const char *name, int64_t time_ns)
{
    begin_event(writer, 'i', track, name);
    add_category_and_time(&writer->text, category, time_ns);
    buffer_add(&writer->text, ",\"s\":\"t\"}");
}

void trace_counter(TraceWriter *writer, int pid, const char *name, const char *unit, int64_t time_ns, double value)
{
    begin_event(writer, 'C', (TraceTrack){pid, pid}, name);
    add_category_and_time(&writer->text, "counter", time_ns);
    buffer_add(&writer->text, ",\"args\":{");
    buffer_add_json(&writer->text, unit);
    buffer_add_char(&writer->text, ':');
    buffer_add_real(&writer->text, value);
    buffer_add(&writer->text, "}}");
}

void trace_done(TraceWriter *writer)
{
    buffer_done(&writer->text);
}
