#include "profile/answer.h"

#include <inttypes.h>

#include "lib/buffer.h"
#include "lib/text.h"

#define REPLY_BYTES (256 << 10)

typedef enum {
    PART_FRAMES,
    PART_STACKS,
    PART_THREADS,
    PART_SOURCE,
    PART_STACK,
    PART_THREAD,
    PART_CATEGORY,
    PART_WEIGHT,
    PART_COUNT,
    PART_TIME,
    PART_STATE_THREAD,
    PART_STATE,
    PART_STATE_TIME,
    PART_STATE_LENGTH,
    PART_STATE_CPU,
    PARTS,
} AnswerPart;

/* What stands before each part. */
static const char *const openings[PARTS] = {
    ",\"frames\":[",
    "],\"stacks\":[",
    "],\"threads\":[",
    "],\"samples\":{\"source\":[",
    "],\"stack\":[",
    "],\"thread\":[",
    "],\"category\":\"",
    "\",\"weight\":[",
    "],\"count\":[",
    "],\"monotonic_ns\":[",
    "]},\"states\":{\"thread\":[",
    "],\"state\":\"",
    "\",\"monotonic_ns\":[",
    "],\"length_ns\":[",
    "],\"cpu\":[",
};

typedef struct {
    char *name, *unit;
    int frequency_hz;
    int64_t samples, lost;
    SampledTime sampled;
} SourceTotal;

/* From a segment's numbers to the caller's indexes. */
typedef struct {
    ARRAY(uint32_t) sent; /* The index plus 1, or 0. */
    uint32_t count;
} Numbering;

struct Answer {
    const ReplyWriter *reply_writer;
    const char *session;
    const SegmentDecoder *segment;
    const CountedTime *counted;
    bool timeline;
    ARRAY(SourceTotal) sources;
    size_t source;
    Numbering frames, stacks, threads;
    Buffer parts[PARTS];
    int64_t wall_offset_ns;
};

Answer *answer_new(const ReplyWriter *reply_writer, const char *session, const SegmentDecoder *segment,
                   const CountedTime *counted, bool timeline)
{
    return xmemdup(&(Answer){.reply_writer = reply_writer,
                             .session = session,
                             .segment = segment,
                             .counted = counted,
                             .timeline = timeline},
                   sizeof(Answer));
}

void answer_free(Answer *answer)
{
    if (!answer)
        return;
    ARRAY_FOREACH (source, answer->sources) {
        free(source->name);
        free(source->unit);
    }
    free(answer->sources.items);
    free(answer->frames.sent.items);
    free(answer->stacks.sent.items);
    free(answer->threads.sent.items);
    for (AnswerPart part = 0; part < PARTS; part++)
        buffer_done(&answer->parts[part]);
    free(answer);
}

void answer_begin_segment(Answer *answer)
{
    answer->frames.sent.count = answer->stacks.sent.count = answer->threads.sent.count = 0;
    const StoredProfileSource *source = &answer->segment->source;
    for (answer->source = 0; answer->source < answer->sources.count; answer->source++)
        if (text_equal(answer->sources.items[answer->source].name, source->name))
            return;
    ARRAY_PUSH(answer->sources, (SourceTotal){.name = xstrdup(source->name),
                                              .unit = xstrdup(source->unit),
                                              .frequency_hz = source->frequency_hz});
}

void answer_add_lost(Answer *answer, int64_t lost)
{
    answer->sources.items[answer->source].lost += lost;
}

SampledTime *answer_sampled_time(Answer *answer)
{
    return &answer->sources.items[answer->source].sampled;
}

/* Gives the index under which the caller knows this number. Returns true if it has not been sent yet. */
static bool renumber(Numbering *numbering, uint32_t number, uint32_t *ret_index)
{
    while (numbering->sent.count <= number)
        ARRAY_PUSH(numbering->sent, 0);
    bool is_new = numbering->sent.items[number] == 0;
    if (is_new)
        numbering->sent.items[number] = ++numbering->count;
    *ret_index = numbering->sent.items[number] - 1;
    return is_new;
}

static Buffer *next_element(Answer *answer, AnswerPart part)
{
    Buffer *buffer = &answer->parts[part];
    if (buffer->count > 0)
        buffer_add_char(buffer, ',');
    return buffer;
}

static void add_number(Answer *answer, AnswerPart part, int64_t number)
{
    buffer_add_integer(next_element(answer, part), number);
}

/* Takes the value over. */
static void add_json(Buffer *buffer, json_t *value)
{
    SCOPED(json_decref) json_t *owned = value;
    SCOPED(free) char *text = json_dumps(owned, JSON_COMPACT | JSON_ENCODE_ANY);
    buffer_add(buffer, text ?: "null");
}

static uint32_t frame_index(Answer *answer, uint32_t number)
{
    uint32_t index;
    const StoredProfileFrame *frame = &answer->segment->frames.items[number];
    if (renumber(&answer->frames, number, &index))
        add_json(next_element(answer, PART_FRAMES),
                 json_pack("{ss ss ss? so? ss? ss?}", "kind", frame_kind_names[frame->kind], "function",
                           frame->function, "file", frame->file, "line", frame->line ? json_integer(frame->line) : NULL,
                           "module", frame->module, "build_id", frame->build_id));
    return index;
}

static uint32_t stack_index(Answer *answer, uint32_t number)
{
    uint32_t index, frames[PROFILE_MAX_DEPTH], depth = 0;
    if (!renumber(&answer->stacks, number, &index))
        return index;
    assert(answer->segment->stacks.items[number].depth <= PROFILE_MAX_DEPTH);
    for (; number != STACK_EMPTY; number = answer->segment->stacks.items[number].caller)
        frames[depth++] = answer->segment->stacks.items[number].frame;
    Buffer *buffer = next_element(answer, PART_STACKS);
    buffer_add_char(buffer, '[');
    while (depth-- > 0) {
        buffer_add_integer(buffer, frame_index(answer, frames[depth]));
        buffer_add(buffer, depth > 0 ? "," : "");
    }
    buffer_add_char(buffer, ']');
    return index;
}

static uint32_t thread_index(Answer *answer, uint32_t number)
{
    uint32_t index;
    const StoredProfileThread *thread = &answer->segment->threads.items[number];
    if (renumber(&answer->threads, number, &index))
        add_json(next_element(answer, PART_THREADS),
                 json_pack("{sI sI ss ss? ss*}", "pid", (json_int_t)thread->pid, "tid", (json_int_t)thread->tid,
                           "command", thread->command, "cgroup", thread->cgroup, "process", thread->process));
    return index;
}

static json_t *describe_sources(const Answer *answer)
{
    json_t *sources = json_array();
    ARRAY_FOREACH (source, answer->sources) {
        StoredProfileSource stored = {source->name, source->unit, source->frequency_hz};
        json_array_append_new(
            sources, json_pack("{ss ss so? sI sI so}", "name", source->name, "unit", source->unit, "frequency_hz",
                               source->frequency_hz ? json_integer(source->frequency_hz) : NULL, "samples",
                               (json_int_t)source->samples, "lost", (json_int_t)source->lost, "cpu_share",
                               json_finite(cpu_share(answer->counted, &stored, &source->sampled))));
    }
    return sources;
}

static int send_reply(Answer *answer, const NoteList *notes, bool continues, Error *error)
{
    SCOPED(buffer_done) Buffer text = {0};
    json_t *head = json_pack("{so so sI sI}", "session", json_text(answer->session), "sources",
                             describe_sources(answer), "wall_offset_ns", (json_int_t)answer->wall_offset_ns,
                             "length_ns", (json_int_t)answer->counted->selected_ns);
    note_put_in_reply(notes, head);
    add_json(&text, head);
    text.count--; /* Drops the closing brace, as more members follow. */
    for (AnswerPart part = 0; part < PARTS; part++) {
        if (part != PART_TIME || answer->timeline)
            buffer_add(&text, openings[part]);
        buffer_add_buffer(&text, &answer->parts[part]);
        answer->parts[part].count = 0;
    }
    buffer_add(&text, "]}}");
    int r = answer->reply_writer->send(answer->reply_writer->context, text.items, text.count, continues);
    return r < 0 ? error_set(error, r, "cannot send the profile: %s", strerror(-r)) : 0;
}

static void add_sample(Answer *answer, const ProfileRow *row)
{
    answer->sources.items[answer->source].samples += row->count;
    add_number(answer, PART_SOURCE, answer->source);
    add_number(answer, PART_STACK, stack_index(answer, row->stack));
    add_number(answer, PART_THREAD, thread_index(answer, row->thread));
    buffer_add_char(&answer->parts[PART_CATEGORY], ROW_LETTERS[row->kind]);
    add_number(answer, PART_WEIGHT, row->weight);
    add_number(answer, PART_COUNT, row->count);
    if (answer->timeline)
        add_number(answer, PART_TIME, row->monotonic_ns);
}

static void add_state(Answer *answer, const ProfileRow *row)
{
    add_number(answer, PART_STATE_THREAD, thread_index(answer, row->thread));
    buffer_add_char(&answer->parts[PART_STATE], ROW_LETTERS[row->kind]);
    add_number(answer, PART_STATE_TIME, row->monotonic_ns);
    add_number(answer, PART_STATE_LENGTH, row->length_ns);
    add_number(answer, PART_STATE_CPU, row->kind == ROW_RAN ? (int64_t)row->cpu : -1);
}

int answer_add(Answer *answer, const ProfileRow *row, Error *error)
{
    size_t bytes = 0;
    for (AnswerPart part = 0; part < PARTS; part++)
        bytes += answer->parts[part].count;
    /* A reply has one offset, so a step of the wall clock, or a reboot, starts another. */
    bool stepped = answer->timeline && llabs(answer->segment->wall_offset_ns - answer->wall_offset_ns) > NS_PER_MS;
    int r = 0;
    if (bytes >= REPLY_BYTES || (bytes > 0 && stepped))
        r = send_reply(answer, &(NoteList){0}, /* continues */ true, error);
    if (bytes == 0 || stepped)
        answer->wall_offset_ns = answer->segment->wall_offset_ns;
    if (row_is_state(row))
        add_state(answer, row);
    else
        add_sample(answer, row);
    return r;
}

int answer_finish(Answer *answer, NoteList *notes, Error *error)
{
    ARRAY_FOREACH (source, answer->sources)
        if (source->lost > 0)
            note_add(notes, NOTE_SESSION, "%" PRId64 " samples of %s were lost; a lower frequency loses fewer",
                     source->lost, source->name);
    return send_reply(answer, notes, /* continues */ false, error);
}
