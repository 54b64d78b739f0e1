#include "profile/late_names.h"

#include "proto/profile_terms.h"

typedef struct {
    Binary *binary;
    uint64_t version; /* No place here was looked up in an earlier one. */
    Map frames;       /* From an address to its frame's number, which it owns. */
} UnnamedCode;

static void unnamed_code_free(UnnamedCode *code)
{
    MAP_FOREACH (entry, &code->frames)
        free(entry->value);
    map_done(&code->frames);
    binary_unref(code->binary);
    free(code);
}

uint32_t late_names_frame(LateNames *late, SegmentEncoder *encoder, Binary *binary, uint64_t version, uint64_t address)
{
    UnnamedCode *code = map_get(&late->by_binary, binary->id);
    if (!code) {
        code = xmemdup(&(UnnamedCode){.binary = binary_ref(binary), .version = version}, sizeof(*code));
        map_put(&late->by_binary, binary->id, code);
    }
    uint32_t *frame = map_get(&code->frames, address);
    if (!frame) {
        frame = xcalloc(1, sizeof(*frame));
        *frame = segment_encoder_new_frame(
            encoder, &(StoredProfileFrame){.kind = FRAME_JIT, .function = FUNCTION_UNKNOWN, .module = binary->path});
        map_put(&code->frames, address, frame);
        late->count++;
    }
    return *frame;
}

static bool rename_frames(UnnamedCode *code, SegmentEncoder *encoder, Symbols *symbols)
{
    uint64_t version = perf_map_version_now(code->binary->perf_map);
    if (version == code->version)
        return false;
    code->version = version;
    SCOPED(map_done) Map before = EXCHANGE(code->frames, (Map){0});
    MAP_FOREACH (entry, &before) {
        SCOPED(free) char *name = symbols_name_generated(symbols, code->binary, version, entry->key);
        if (!name) {
            map_put(&code->frames, entry->key, entry->value);
            continue;
        }
        segment_encoder_rename(encoder, *(uint32_t *)entry->value, name);
        free(entry->value);
    }
    return code->frames.count < before.count;
}

bool late_names_update(LateNames *late, SegmentEncoder *encoder, Symbols *symbols)
{
    SCOPED(map_done) Map before = EXCHANGE(late->by_binary, (Map){0});
    bool renamed = false;
    late->count = 0;
    MAP_FOREACH (entry, &before) {
        UnnamedCode *code = entry->value;
        renamed |= rename_frames(code, encoder, symbols);
        if (code->frames.count == 0 || perf_map_is_final(code->binary->perf_map)) {
            unnamed_code_free(code);
            continue;
        }
        map_put(&late->by_binary, entry->key, code);
        late->count += code->frames.count;
    }
    return renamed;
}

void late_names_done(LateNames *late)
{
    MAP_FOREACH (entry, &late->by_binary)
        unnamed_code_free(entry->value);
    map_done(&late->by_binary);
}
