/* io.pmud.Backup. The copy travels in the replies, so pmud opens no file that a caller names. */
#include <fcntl.h>

#include "api/call.h"
#include "lib/base64.h"
#include "lib/thread.h"

/* The copy is made on disk, so this is only two threads' buffers and SQLite's page caches. */
#define BACKUP_BYTES (4 << 20)

typedef struct {
    Store *store;
    int pipe;
    int result;
    Error error;
} Copier;

static void *copy_into_pipe(void *context)
{
    Copier *copier = context;
    copier->result = store_backup(copier->store, copier->pipe, &copier->error);
    close(copier->pipe);
    return NULL;
}

static int send_pieces(Call *call, int pipe, Error *error)
{
    SCOPED(buffer_done) Buffer reply = {0};
    char piece[64 << 10];
    for (;;) {
        ssize_t size = TEMP_FAILURE_RETRY(read(pipe, piece, sizeof(piece)));
        if (size == 0)
            return 0;
        if (size < 0)
            return error_set(error, -errno, "cannot read the copy: %m");
        reply.count = 0;
        buffer_add(&reply, "{\"data\":\"");
        base64_encode(piece, size, &reply);
        buffer_add(&reply, "\"}");
        int r = call_reply_text(call, reply.items, reply.count, /* continues */ true);
        if (r < 0)
            return error_set(error, r, "the caller has gone");
    }
}

static int run_backup(Call *call, Error *error)
{
    if (!call->more || call->oneway)
        return error_set(error, ERROR_USAGE, "a copy takes several replies; call with 'more'");
    SCOPED(memory_charge_done) MemoryCharge charge = {0};
    int r = memory_charge_set(&charge, BACKUP_BYTES, error);
    if (r < 0)
        return r;
    store_sync(call->daemon->store, NULL); /* If that fails, what is stored is all the more worth a copy. */

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(error, -errno, "cannot make a pipe for the copy: %m");
    Copier copier = {.store = call->daemon->store, .pipe = ends[1]};
    pthread_t thread;
    r = thread_start(&thread, "backup", copy_into_pipe, &copier);
    if (r < 0) {
        close(ends[0]);
        close(ends[1]);
        return error_set(error, r, "cannot start a thread for the copy: %s", strerror(-r));
    }
    r = send_pieces(call, ends[0], error);
    close(ends[0]); /* This ends the copier, if the caller has gone. */
    pthread_join(thread, NULL);
    if (r == 0 && copier.result < 0)
        return error_set(error, copier.result, "%s", copier.error.message);
    if (r < 0)
        return r;
    return call_reply(call, json_pack("{ss}", "data", ""));
}

static const Method method_backup = {
    .name = "io.pmud.Backup", .needs_store = true, .only_root_may = "take a backup", .run = run_backup};
REGISTER_METHOD(method_backup);
