#include <sys/stat.h>

#include "client/display/json.h"
#include "client/output.h"
#include "client/overwrite.h"
#include "lib/base64.h"
#include "lib/text.h"
#include "proto/interface.h"

#define MIN_PAGE_BYTES 512

typedef struct {
    Output *output;
    json_int_t bytes;
} Copy;

static int write_piece(void *context, json_t *reply, Error *error)
{
    Copy *copy = context;
    SCOPED(buffer_done) Buffer bytes = {0};
    const char *data = json_get_string(reply, "data");
    bool valid = base64_decode(data, &bytes);
    if (!valid)
        return interface_malformed(error, "the copy is not in base64");
    copy->bytes += bytes.count;
    return output_write(copy->output, &bytes, error);
}

static int run_backup(const Invocation *invocation, Error *error)
{
    const char *path = invocation->arguments[0];
    umask(077); /* The copy is as private as the store, from its first moment. */
    SCOPED(output_done) Output output = {0};
    int r = overwrite_check(invocation->client, text_equal(path, "-") ? "/dev/stdout" : path, error);
    if (r == 0)
        r = output_open(path, &output, error);
    if (r < 0)
        return r;
    if (isatty(fileno(output.stream)))
        return error_set(error, ERROR_USAGE, "a copy is not text; name a file, or pipe it to a program");
    if (output.temporary && fchmod(fileno(output.stream), 0600) < 0)
        return error_set(error, -errno, "cannot make %s private: %m", path);

    Copy copy = {.output = &output};
    r = client_stream(invocation->client, "Backup", NULL, write_piece, &copy, error);
    if (r == 0 && (copy.bytes == 0 || copy.bytes % MIN_PAGE_BYTES != 0))
        return interface_malformed(error, "the copy is cut short");
    if (r == 0)
        r = output_finish(&output, error);
    if (r == 0 && invocation->json && output.stream != stdout) {
        SCOPED(json_decref) json_t *report = json_pack("{so sI}", "path", json_text(path), "bytes", copy.bytes);
        print_json(report);
    }
    return r;
}

static const Command command_backup = {
    .name = "backup",
    .usage = "FILE",
    .summary = "Write a consistent, compact copy of the store while it records",
    .examples = "pmuctl backup /var/tmp/copy.db\npmuctl backup - | zstd > copy.db.zst",
    .min_arguments = 1,
    .max_arguments = 1,
    .private_use = PRIVATE_READS,
    .run = run_backup,
};
REGISTER_COMMAND(command_backup);
