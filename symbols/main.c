/* pmud-symbols reads binaries so that pmud need not. pmud starts it, and it gives up all that it inherited first. */
#include <grp.h>
#include <linux/capability.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "lib/file.h"
#include "lib/log.h"
#include "symbols/image.h"
#include "symbols/table.h"

#define NOBODY 65534
#define MAX_FILES 128
/* MemoryMax in units/pmud.service.in allows for this. */
#define MAX_DATA_BYTES (UINT64_C(4) << 30)

typedef struct {
    uint64_t id; /* 0 for a free slot. */
    uint64_t last_use;
    Error problem;
    Image *image;
    SymbolTable table;
    uint64_t version;
    ReadPosition position;
} File;

static File files[MAX_FILES];
static uint64_t uses, last_announced;
static Notice notice;

/* Exits if pmud has gone. */
static void send_notice(NoticeType type, uint64_t file, size_t payload)
{
    notice.type = type;
    notice.file = file;
    if (send(SYMBOLS_SOCKET_FD, &notice, offsetof(Notice, text) + payload, MSG_NOSIGNAL) < 0)
        _exit(0);
}

static int receive_handover(Handover *handover)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){handover, sizeof(*handover)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    if (recvmsg(SYMBOLS_SOCKET_FD, &message, 0) != sizeof(*handover))
        _exit(0);
    int fd = -1;
    if (control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
    return fd;
}

static void forget(File *file)
{
    if (file->image)
        unwind_forget(file->id);
    image_free(file->image);
    table_done(&file->table);
    *file = (File){0};
}

static int open_debug_file(uint64_t id, const char *path)
{
    Handover handover;
    size_t size = strlen(path) + 1;
    if (size > sizeof(handover.path))
        return -1;
    memcpy(notice.text, path, size);
    send_notice(NOTICE_NEEDING_DEBUG, id, size);
    return receive_handover(&handover);
}

static void load(File *file, uint64_t id, uint64_t version)
{
    send_notice(NOTICE_NEEDING, id, 0);
    Handover handover;
    SCOPED(close) int fd = receive_handover(&handover);
    if (fd < 0)
        return;
    file->id = id;
    file->version = version;
    if (handover.kind == FILE_ELF)
        image_open(STEAL_FD(fd), &(ImageOrigin){id, handover.path, open_debug_file}, &file->image, &file->problem);
    if (handover.kind == FILE_PERF_MAP)
        table_update_from_perf_map(&file->table, fd, &file->position);
    if (handover.kind == FILE_KALLSYMS)
        table_read_kallsyms(&file->table, fd);
    if (handover.kind == FILE_KALLSYMS && file->table.symbols.count == 0)
        error_write(&file->problem, -EACCES, "/proc/kallsyms hides its addresses; see kernel.kptr_restrict");
}

/* Returns the file, loading it in place of the least recently used. The pointer is valid until the next call. */
static File *use_file(uint64_t id, uint64_t version)
{
    File *file = &files[0];
    for (File *other = files; other < files + MAX_FILES && file->id != id; other++)
        if (other->id == id || other->last_use < file->last_use)
            file = other;
    if (file->id != id)
        forget(file);
    if (file->id != id || file->version != version)
        load(file, id, version);
    else if (id != last_announced)
        send_notice(NOTICE_USING, id, 0);
    last_announced = id;
    uses++;
    file->last_use = file->id ? uses : 0;
    return file;
}

static Image *find_image(uint64_t id)
{
    return use_file(id, 0)->image;
}

static json_t *name_place(File *file, uint64_t place)
{
    if (file->problem.code < 0)
        return json_pack("{so}", "problem", json_text(file->problem.message));
    if (file->image)
        return image_name(file->image, place);
    return json_pack("{s[[o]]}", "frames", json_text(table_find(&file->table, place)));
}

/* Returns the size of the answer. */
static size_t answer(const SymbolsRequest *request)
{
    if (request->type == REQUEST_UNWIND) {
        last_announced = 0;
        static UnwoundStack stack; /* Not the notice's own, which is needed meanwhile. */
        unwind(request, find_image, &stack);
        size_t size = offsetof(UnwoundStack, addresses) + stack.depth * sizeof(uint64_t);
        memcpy(&notice.stack, &stack, size);
        return size;
    }
    last_announced = request->file;
    SCOPED(json_decref) json_t *names = name_place(use_file(request->file, request->version), request->place);
    size_t size = json_dumpb(names, notice.text, sizeof(notice.text), JSON_COMPACT);
    return size <= sizeof(notice.text) ? size : 0;
}

static int give_up_rights(void)
{
    if (geteuid() == 0 &&
        (setgroups(0, NULL) < 0 || setresgid(NOBODY, NOBODY, NOBODY) < 0 || setresuid(NOBODY, NOBODY, NOBODY) < 0))
        return -1;
    /* A pmud that is not root may have been given capabilities. */
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    if (syscall(SYS_capset, &header, &(struct __user_cap_data_struct[_LINUX_CAPABILITY_U32S_3]){{0}}) < 0)
        return -1;
#ifndef __SANITIZE_ADDRESS__ /* Its shadow memory counts as data. */
    setrlimit(RLIMIT_DATA, &(struct rlimit){MAX_DATA_BYTES, MAX_DATA_BYTES});
#endif
    setrlimit(RLIMIT_NPROC, &(struct rlimit){0, 0});
    int r = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (r == 0)
        r = prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    if (r == 0)
        r = chdir("/");
    return r;
}

int main(void)
{
    /* If the unit reaches its memory limit, the kernel should kill this process, which costs one binary's names, and
     * not pmud. */
    file_write("/proc/self/oom_score_adj", "1000");
    if (give_up_rights() < 0) {
        log_error("cannot give up its rights: %s", strerror(errno));
        return EXIT_FAILED;
    }
    static SymbolsRequest request;
    send_notice(NOTICE_DONE, 0, 0);
    while (recv(SYMBOLS_SOCKET_FD, &request, sizeof(request), 0) > 0)
        send_notice(NOTICE_DONE, 0, answer(&request));
    _exit(0);
}
