#include "client/pyreader/reader.h"

#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "client/pyreader/sampler.h"
#include "lib/clock.h"

#define NOBODY 65534
#define BATCH_NS (2 * NS_PER_S)
#define MAX_BATCH_BYTES (32 << 20)
#define MAX_UNSENT_BYTES (32 << 20)
#define MAX_DATA_BYTES (UINT64_C(2) << 30)

typedef struct {
    ReaderSockets sockets;
    PythonSampler sampler;
    ARRAY(PythonProcess *) processes;
    Buffer unsent;
    int64_t period_ns, next_sample_ns, next_flush_ns;
    unsigned short random[3];
} PythonReader;

static void close_all_but(const ReaderSockets *sockets)
{
    int highest = MAX(sockets->offers, MAX(sockets->messages, sockets->results));
    for (int fd = 0; fd < highest; fd++)
        if (fd != sockets->offers && fd != sockets->messages && fd != sockets->results)
            close(fd);
    closefrom(highest + 1);
}

/* A root that has no other user to become, as in a user namespace, stays itself without its capabilities. */
static void give_up_rights(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* Their shadow memory counts as data. */
    setrlimit(RLIMIT_DATA, &(struct rlimit){MAX_DATA_BYTES, MAX_DATA_BYTES});
#endif
    int r = 0;
    if (geteuid() == 0) {
        setgroups(0, NULL);
        r = setresgid(NOBODY, NOBODY, NOBODY) ?: setresuid(NOBODY, NOBODY, NOBODY);
    }
    if (r < 0 && errno != EINVAL && errno != EPERM)
        _exit(EXIT_FAILED);
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    r = syscall(SYS_capset, &header, &(struct __user_cap_data_struct[_LINUX_CAPABILITY_U32S_3]){{0}});
    if (r == 0)
        r = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (r == 0)
        r = prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    if (r < 0)
        _exit(EXIT_FAILED);
}

static void tell(const PythonReader *reader, ReaderMessageKind kind, pid_t pid)
{
    send(reader->sockets.messages, &(ReaderMessage){.kind = kind, .pid = pid}, sizeof(ReaderMessage), MSG_NOSIGNAL);
}

/* Sampling goes on while pmuctl waits for the store, unless too much piles up. */
static void send_results(PythonReader *reader, size_t most_left)
{
    Buffer *unsent = &reader->unsent;
    while (unsent->count > 0) {
        int flags = MSG_NOSIGNAL | (unsent->count > most_left ? 0 : MSG_DONTWAIT);
        ssize_t sent = send(reader->sockets.results, unsent->items, unsent->count, flags);
        if (sent < 0)
            return;
        unsent->count -= sent;
        memmove(unsent->items, unsent->items + sent, unsent->count);
    }
}

static void report_problem(PythonReader *reader, pid_t pid, const char *problem)
{
    buffer_add(&reader->unsent, "{\"pid\":");
    buffer_add_integer(&reader->unsent, pid);
    buffer_add(&reader->unsent, ",\"problem\":");
    buffer_add_json(&reader->unsent, problem);
    buffer_add_bytes(&reader->unsent, "}", sizeof("}"));
}

static void drop(PythonReader *reader, size_t index)
{
    python_process_settle(reader->processes.items[index], &reader->sampler.batch);
    python_process_free(reader->processes.items[index]);
    ARRAY_REMOVE_AT(reader->processes, &reader->processes.items[index]);
}

static int open_process(const ReaderOffer *offer, const int fds[OFFER_DESCRIPTORS], PythonProcess **ret, Error *error)
{
    struct stat threads = {0};
    fstat(fds[OFFER_THREADS], &threads);
    if (geteuid() != 0 || threads.st_uid == 0)
        return python_process_open(offer, fds, ret, error);
    close(fds[OFFER_MEMORY]);
    close(fds[OFFER_THREADS]);
    return offer->named_python
               ? error_set(error, ERROR_DENIED, "root cannot become nobody here, to read another user's")
               : 0;
}

/* Returns false when pmuctl has closed the socket. */
static bool take_offer(PythonReader *reader)
{
    ReaderOffer offer;
    int fds[OFFER_DESCRIPTORS];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fds))];
    struct msghdr message = {.msg_iov = &(struct iovec){&offer, sizeof(offer)},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    if (recvmsg(reader->sockets.offers, &message, 0) != sizeof(offer))
        return false;
    for (size_t i = reader->processes.count; i-- > 0;)
        if (reader->processes.items[i]->pid == offer.pid)
            drop(reader, i);
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (message.msg_flags & MSG_CTRUNC)
        report_problem(reader, offer.pid, "there are too many processes and threads for the limit on open files");
    if (!header || header->cmsg_len != CMSG_LEN(sizeof(fds)))
        return true;
    memcpy(fds, CMSG_DATA(header), sizeof(fds));

    PythonProcess *process = NULL;
    Error error;
    int r = open_process(&offer, fds, &process, &error);
    if (r < 0)
        report_problem(reader, offer.pid, error.message);
    if (r > 0)
        ARRAY_PUSH(reader->processes, process);
    if (r != 0)
        tell(reader, READER_TOOK, offer.pid);
    return true;
}

static void flush(PythonReader *reader)
{
    ARRAY_FOREACH (process, reader->processes)
        python_process_settle(*process, &reader->sampler.batch);
    batch_flush(&reader->sampler.batch, &reader->unsent);
    reader->next_flush_ns = clock_ns(CLOCK_MONOTONIC) + BATCH_NS;
}

static void sample(PythonReader *reader)
{
    PythonSampler *sampler = &reader->sampler;
    int64_t started_ns = clock_ns(CLOCK_MONOTONIC), before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    sampler_begin(sampler);
    for (size_t i = reader->processes.count; i-- > 0;) {
        PythonProcess *process = reader->processes.items[i];
        if (python_process_update(process, &sampler->batch)) {
            sampler_visit(sampler, process);
        } else {
            tell(reader, READER_LEFT, process->pid);
            drop(reader, i);
        }
    }
    sampler_end(sampler);

    /* Uneven steps keep samples out of time with a program's own rhythm. Samples that would take more than half a
     * CPU become rarer, and weigh more. The pauses in a long call must not put the next one off, or that call would
     * lose weight to the code after it. */
    int64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    reader->next_sample_ns += reader->period_ns * (0.75 + erand48(reader->random) / 2);
    reader->next_sample_ns = MAX(reader->next_sample_ns, started_ns + 2 * cost_ns);
}

static void serve(PythonReader *reader)
{
    const SampleBatch *batch = &reader->sampler.batch;
    for (;;) {
        bool idle = reader->processes.count == 0;
        struct pollfd watched[] = {{.fd = reader->sockets.offers, .events = POLLIN},
                                   {.fd = reader->unsent.count > 0 ? reader->sockets.results : -1, .events = POLLOUT}};
        int64_t wake_ns = idle ? reader->next_flush_ns : reader->next_sample_ns;
        struct timespec timeout = timespec_from_ns(MAX(wake_ns - clock_ns(CLOCK_MONOTONIC), 0));
        ppoll(watched, LENGTH_OF(watched), &timeout, NULL);
        if (watched[0].revents && !take_offer(reader))
            return;
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        if (idle)
            reader->next_sample_ns = now_ns + reader->period_ns * erand48(reader->random);
        else if (now_ns >= reader->next_sample_ns)
            sample(reader);
        if (now_ns >= reader->next_flush_ns || batch->bytes > MAX_BATCH_BYTES)
            flush(reader);
        send_results(reader, MAX_UNSENT_BYTES);
    }
}

__attribute__((noreturn)) static void become_reader(ReaderSockets sockets, int frequency_hz, bool tasks)
{
    /* Whatever ends the program, the reader stays to hand in the last samples. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setpgid(0, 0);
    prctl(PR_SET_NAME, "pmuctl-reader", 0, 0, 0);
    close_all_but(&sockets);
    give_up_rights();

    PythonReader *reader = xcalloc(1, sizeof(*reader));
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    reader->sockets = sockets;
    reader->period_ns = NS_PER_S / frequency_hz;
    reader->next_flush_ns = now_ns + BATCH_NS;
    memcpy(reader->random, &now_ns, sizeof(reader->random));
    reader->sampler.batch.frequency_hz = frequency_hz;
    reader->sampler.probe = probe_start();
    reader->sampler.messages = sockets.messages;
    reader->sampler.tasks = tasks;
    probe_hasten_thread();
    serve(reader);
    flush(reader);
    buffer_add_bytes(&reader->unsent, "{}", sizeof("{}"));
    send_results(reader, 0);
    _exit(0);
}

pid_t reader_start(int frequency_hz, bool tasks, ReaderSockets *ret, Error *error)
{
    assert(frequency_hz > 0 && frequency_hz <= PYTHON_MAX_HZ);
    static const int types[] = {SOCK_SEQPACKET, SOCK_SEQPACKET, SOCK_STREAM};
    int pairs[LENGTH_OF(types)][2];
    size_t made = 0;
    while (made < LENGTH_OF(types) && socketpair(AF_UNIX, types[made] | SOCK_CLOEXEC, 0, pairs[made]) == 0)
        made++;
    pid_t pid = made == LENGTH_OF(types) ? fork() : -1;
    if (pid == 0)
        become_reader((ReaderSockets){pairs[0][1], pairs[1][1], pairs[2][1]}, frequency_hz, tasks);
    if (pid < 0)
        pid = error_set(error, -errno, "cannot start the reader of Python's stacks: %m");
    else
        *ret = (ReaderSockets){pairs[0][0], pairs[1][0], pairs[2][0]};
    for (size_t i = 0; i < made; i++) {
        close(pairs[i][1]);
        if (pid < 0)
            close(pairs[i][0]);
    }
    return pid;
}
