/* The file reader on a fake tree: what it makes of the files, and when it reads them. */
#include "collect/cgroup/files.h"
#include "collect/machine_sources.h"
#include "host/block.h"
#include "host/sysroot.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "tests/unit/cgroup_rig.h"
#include "tests/unit/fake_cgroups.h"

#define V1_BLKIO "/sys/fs/blkio"
#define MS 1000

typedef struct {
    Rig *rig;
    CgroupMount mount;
    CountedSet set;
    FileReader *reader;
    CountedList cgroups;
} Session;

static void add_target(Session *session, CountedCgroup *cgroup)
{
    Target *target = target_new(TARGET_CGROUP, cgroup->path);
    file_reader_declare_columns(session->reader, cgroup, &target->columns);
    cgroup->target = builder_add_target(session->rig->context.builder, target);
}

static void tick_after(Session *session, int64_t length_ns)
{
    fake_now_ns += length_ns;
    file_reader_read(session->reader, fake_now_ns, session->rig->context.closing);
    counted_set_next_interval(&session->set, fake_now_ns);
    frame_unref(EXCHANGE(session->rig->frame, builder_finish(session->rig->context.builder)));

    CountedList changed = {0};
    file_reader_sweep(session->reader, INT64_MAX, &changed);
    ARRAY_FOREACH (cgroup, changed) {
        builder_drop_target(session->rig->context.builder, (*cgroup)->target);
        add_target(session, *cgroup);
    }
    free(changed.items);
}

static void tick(Session *session)
{
    tick_after(session, session->rig->layout->interval_ns);
}

/* `paths` are separated by spaces. */
static Session *session_start(const char *paths, int64_t interval_ns, bool sees_wakeups)
{
    Session *session = xcalloc(1, sizeof(*session));
    session->rig = rig_new(interval_ns, /* with_events */ false);
    assert_int_equal(cgroup_mount_open(&session->mount, &session->rig->error), 0);
    session->set = (CountedSet){.mount = &session->mount, .cpu_words = 1, .interval = 1};
    session->reader = file_reader_new(&session->rig->context, &session->set, sees_wakeups);

    SCOPED(strings_done) Strings list = {0};
    strings_split(&list, paths, " ");
    ARRAY_FOREACH (path, list) {
        SCOPED(close) int directory = cgroup_open(session->mount.v2_root, *path, 0);
        Cgroup *node = xcalloc(1, sizeof(*node));
        node->id = cgroup_id_at(directory, ".");
        node->path = xstrdup(*path);
        CountedCgroup *cgroup = *ARRAY_PUSH(session->cgroups, counted_set_add(&session->set, node));
        file_reader_watch(session->reader, cgroup);
        add_target(session, cgroup);
    }
    tick_after(session, 0);
    return session;
}

static void session_free(Session *session)
{
    ARRAY_FOREACH (cgroup, session->cgroups) {
        file_reader_unwatch(session->reader, *cgroup);
        counted_set_remove(&session->set, *cgroup);
    }
    file_reader_free(session->reader);
    counted_set_done(&session->set);
    cgroup_mount_done(&session->mount);
    rig_free(session->rig);
    free(session->cgroups.items);
    free(session);
}
DEFINE_SCOPED(Session, session_free)

/* `cpus` are bits. With none, a task only woke. */
static void note_activity(Session *session, size_t index, uint64_t cpus)
{
    counted_set_usage(&session->set, session->cgroups.items[index])->cpus[0] = cpus;
}

static uint64_t exact(const Session *session, const char *path, const char *column)
{
    assert_true(rig_has_column(session->rig, path, column));
    const Sample *sample = rig_sample(session->rig, path, column);
    assert_int_equal(sample ? sample->quality : QUALITY_EXACT, QUALITY_EXACT);
    return rig_value(session->rig, path, column);
}

static void set_full_stall(const char *cgroup, int total_us)
{
    SCOPED(free) char *text = xasprintf("some total=%d\nfull total=%d\n", total_us, total_us);
    set_file(cgroup, "cpu.pressure", text);
}

static void set_throttled(const char *cgroup, int periods, int summed_us)
{
    SCOPED(free)
    char *text =
        xasprintf("usage_usec 1\nnr_periods %d\nnr_throttled %d\nthrottled_usec %d\n", periods, periods, summed_us);
    set_file(cgroup, "cpu.stat", text);
}

static void link_to(const char *target, const char *link)
{
    SCOPED(free) char *from = sysroot_path("%s", link), *to = sysroot_path("%s", target);
    assert_int_equal(directory_create_for(from, 0700), 0);
    assert_int_equal(symlink(to, from), 0);
}

/* `name` is a path below /sys/block. Those of `slaves` are separated by spaces. */
static void add_device(const char *name, const char *number, const char *slaves)
{
    SCOPED(free) char *folder = xasprintf("/sys/block/%s", name), *link = xasprintf("/sys/dev/block/%s", number);
    put(folder, "dev", number);
    link_to(folder, link);
    SCOPED(strings_done) Strings list = {0};
    strings_split(&list, slaves, " ");
    ARRAY_FOREACH (slave, list) {
        SCOPED(free) char *target = xasprintf("/sys/block/%s", *slave);
        SCOPED(free) char *entry = xasprintf("%s/slaves/%s", folder, strrchr(target, '/') + 1);
        link_to(target, entry);
    }
}

static void add_disks(void)
{
    add_device("sda", "8:0", "");
    add_device("sda/sda2", "8:2", "");
    put("/sys/block/sda/sda2", "partition", "2");
    add_device("sdb", "8:16", "");
    set_file("/job", "io.stat", "");
}

static uint64_t written_after(Session *session, const char *io_stat)
{
    set_file("/job", "io.stat", io_stat);
    note_activity(session, 0, 1);
    tick(session);
    return exact(session, "/job", "io.write");
}

TEST(each_byte_counts_once_on_any_stack)
{
    add_disks();
    add_device("dm-0", "253:0", "sda/sda2");
    add_device("dm-1", "253:1", "dm-0");
    add_device("md0", "9:0", "sda/sda2 sdb");
    put("/sys/block/md0/md", "level", "raid1");
    add_device("dm-2", "253:2", "sda/sda2 sdb");
    put("/sys/block/dm-2/dm", "uuid", "LVM-abc");
    add_device("loop0", "7:0", "");
    add_device("dm-3", "253:3", "loop0");
    add_device("zram0", "252:0", "");
    add_device("nvme-subsystem/nvme0n1", "259:0", "");
    static const struct {
        const char *io_stat;
        uint64_t written;
    } cases[] = {
        {"253:0 wbytes=32\n8:0 wbytes=32\n", 32},                                /* A logical volume */
        {"253:1 wbytes=32\n253:0 wbytes=32\n8:0 wbytes=32\n", 32},               /* Encrypted */
        {"253:0 wbytes=32\n8:0 wbytes=40\n8:16 wbytes=2\n", 42},                 /* Beside other partitions */
        {"9:0 wbytes=32\n8:0 wbytes=32\n8:16 wbytes=32\n", 32},                  /* A mirror */
        {"253:2 wbytes=32\n8:0 wbytes=21\n8:16 wbytes=16\n", 37},                /* Stripes, and a partition */
        {"253:2 wbytes=32\n", 32},                                               /* Multipath */
        {"253:3 wbytes=32\n7:0 wbytes=32\n8:0 wbytes=32\n252:0 wbytes=9\n", 32}, /* A file, and swap in memory */
        {"259:0 wbytes=32\n(unknown) wbytes=20\n(unknown) wbytes=12\n", 32},
        {"253:0 8:16 rbytes=1 wbytes=32\n", 32},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        set_file("/job", "io.stat", "");
        SCOPED(session_free) Session *session = session_start("/job", NS_PER_S, true);
        assert_int_equal(written_after(session, cases[i].io_stat), cases[i].written);
    }
}

TEST(a_byte_that_reaches_its_layers_in_different_intervals_counts_once)
{
    add_disks();
    add_device("dm-0", "253:0", "sda/sda2");
    SCOPED(session_free) Session *session = session_start("/job", NS_PER_S, true);
    assert_int_equal(written_after(session, "8:0 wbytes=4\n"), 4);
    assert_int_equal(written_after(session, "253:0 wbytes=32\n8:0 wbytes=32\n"), 28);
    assert_int_equal(written_after(session, "253:0 wbytes=64\n8:0 wbytes=40\n"), 32);
    assert_int_equal(written_after(session, "253:0 wbytes=64\n8:0 wbytes=64\n"), 0);
    assert_int_equal(written_after(session, "253:0 wbytes=64\n8:0 wbytes=69\n"), 5);
}

static uint64_t disks_after(Session *session, const char *io_stat)
{
    written_after(session, io_stat);
    ARRAY_FOREACH (sample, session->rig->frame->samples)
        if (sample->column == COLUMN_DISKS_USED)
            return sample->value;
    return 0;
}

TEST(the_disks_that_a_cgroup_used_are_those_below_its_volumes)
{
    add_disks();
    add_device("dm-0", "253:0", "sda/sda2");
    add_device("loop0", "7:0", "");
    SCOPED(session_free) Session *session = session_start("/job", NS_PER_S, true);
    SCOPED(strings_done) Strings names = {0};
    block_list_disks(&names);
    session->rig->layout->machine = json_pack("{so}", "disks", json_from_strings(&names));
    assert_int_equal(names.count, 2);
    add_device("sdc", "8:32", "");

    assert_int_equal(disks_after(session, "8:16 rbytes=4\n"), 2);
    assert_int_equal(disks_after(session, "8:16 rbytes=4\n7:0 wbytes=8\n"), 0);
    assert_int_equal(disks_after(session, "8:16 rbytes=4\n253:0 wbytes=8\n"), 1);
    assert_int_equal(disks_after(session, "8:16 Read 5\n8:32 Write 1\n"), 2 | UINT64_C(1) << MAX_NAMED_DISKS);
}

TEST(a_device_that_goes_or_returns_makes_no_spike_and_no_loss)
{
    add_disks();
    set_file("/job", "io.stat", "8:0 wbytes=1000\n8:16 wbytes=5000\n");
    SCOPED(session_free) Session *session = session_start("/job", NS_PER_S, true);
    assert_int_equal(written_after(session, "8:0 wbytes=1010\n"), 10);
    assert_int_equal(written_after(session, "8:0 wbytes=1020\n8:16 wbytes=5003\n"), 13);
    assert_int_equal(written_after(session, "8:0 wbytes=1020\n"), 0);
    assert_int_equal(written_after(session, "8:0 wbytes=1020\n8:16 wbytes=7\n"), 7);

    assert_int_equal(remove_below("/sys/dev/block/8:16"), 0);
    add_device("sdc", "8:16", "");
    assert_int_equal(written_after(session, "8:0 wbytes=1020\n8:16 wbytes=50\n"), 50);
}

static bool v1_has_io(const char *root_text)
{
    put(V1_BLKIO, "blkio.throttle.io_service_bytes_recursive", root_text);
    put(V1_BLKIO, "blkio.throttle.io_service_bytes", root_text);
    SCOPED(session_free) Session *session = session_start("/job", NS_PER_S, true);
    return rig_has_column(session->rig, "/job", "io.write");
}

TEST(v1_has_io_only_if_it_counts_on_every_disk_in_use)
{
    add_disks();
    put("/proc/self", "mountinfo", V2_LINE "31 25 0:27 / " V1_BLKIO " rw - cgroup cgroup rw,blkio\n");
    put("/sys/block/sda", "stat", "5 0 40 1");
    put("/sys/block/sdb", "stat", "0 0 0 0");
    put(V1_BLKIO "/job", "blkio.throttle.io_service_bytes_recursive", "Total 0\n");
    assert_false(v1_has_io("Total 0\n"));
    assert_false(v1_has_io("8:16 Read 0\n8:16 Write 0\nTotal 0\n"));
    assert_false(v1_has_io("8:0 Read 0\n8:0 Write 0\nTotal 0\n"));
    assert_true(v1_has_io("8:0 Read 512\n8:0 Write 0\nTotal 512\n"));
}

TEST(writeback_of_a_sleeping_cgroup_is_in_its_interval)
{
    static const char *const paths[] = {"", "/pod", "/pod/writer", "/other", "/other/idle"};
    for (size_t i = 0; i < LENGTH_OF(paths); i++)
        set_file(paths[i], "io.stat", "");
    SCOPED(session_free) Session *session = session_start("/pod/writer /other/idle", 300 * NS_PER_MS, true);
    tick(session);
    for (size_t i = 0; i < 3; i++)
        set_file(paths[i], "io.stat", "8:0 wbytes=4096\n");
    set_file("/other/idle", "io.stat", "8:0 wbytes=1\n"); /* Its parent shows nothing, so it is not read. */
    tick(session);
    assert_int_equal(exact(session, "/pod/writer", "io.write"), 4096);
    assert_int_equal(exact(session, "/other/idle", "io.write"), 0);
}

TEST(a_controller_that_is_switched_on_loses_nothing)
{
    set_stall("/job", 0);
    SCOPED(session_free) Session *session = session_start("/job", NS_PER_S, true);
    set_file("/job", "io.stat", "8:0 wbytes=4096\n");
    note_activity(session, 0, 1);
    tick(session);
    assert_false(rig_has_column(session->rig, "/job", "io.write"));
    tick(session);
    assert_int_equal(rig_value(session->rig, "/job", "io.write"), 4096);
    assert_int_equal(rig_sample(session->rig, "/job", "io.write")->quality, QUALITY_PARTIAL);
    assert_int_equal(written_after(session, "8:0 wbytes=5000\n"), 904);
}

TEST(an_idle_cgroup_is_not_read_each_tick_but_is_at_the_last)
{
    SCOPED(session_free) Session *session = session_start("/system.slice", NS_PER_S, true);
    tick(session);
    set_stall("/system.slice", 40);
    tick(session);
    assert_int_equal(exact(session, "/system.slice", "psi.cpu.some"), 0);
    session->rig->context.closing = true;
    tick(session);
    assert_int_equal(exact(session, "/system.slice", "psi.cpu.some"), 40);
}

static void assert_starves(Session *session, int from_us)
{
    for (int second = 1; second <= 3; second++) {
        set_stall("/job", from_us + second * 1000 * MS);
        tick(session);
        assert_int_equal(exact(session, "/job", "psi.cpu.some"), 1000 * MS);
    }
}

TEST(a_task_that_never_runs_stalls_in_each_interval)
{
    for (int sees_wakeups = 0; sees_wakeups <= 1; sees_wakeups++) {
        set_stall("/job", 0);
        SCOPED(session_free) Session *session = session_start("/job", NS_PER_S, sees_wakeups);
        assert_starves(session, 0); /* From before the session. */
        tick(session);
        tick(session);
        if (sees_wakeups) /* Just before a tick, so that the file shows nothing yet. */
            note_activity(session, 0, 0);
        tick(session);
        assert_starves(session, 3000 * MS);
    }
}

TEST(no_stall_is_longer_than_its_interval)
{
    set_stall("/job", 0);
    SCOPED(session_free) Session *session = session_start("/job", NS_PER_S, true);
    set_stall("/job", 1003 * MS); /* It was read 3 ms after the tick. */
    tick(session);
    assert_int_equal(exact(session, "/job", "psi.cpu.some"), 1000 * MS);
    set_stall("/job", 1500 * MS);
    tick(session);
    assert_int_equal(exact(session, "/job", "psi.cpu.some"), 500 * MS);

    set_stall("/job", 4000 * MS);
    tick(session);
    assert_int_equal(rig_value(session->rig, "/job", "psi.cpu.some"), 1000 * MS);
    assert_int_equal(rig_sample(session->rig, "/job", "psi.cpu.some")->quality, QUALITY_PARTIAL);
}

TEST(no_stall_of_the_machine_is_longer_than_its_interval)
{
    SCOPED(rig_free) Rig *rig = rig_new(NS_PER_S, /* with_events */ false);
    put("/proc/pressure", "cpu", "some total=0\n");
    rig->source = pressure_source_type.create(&rig->context);
    rig_read(rig);
    put("/proc/pressure", "cpu", "some total=1003000\n");
    fake_now_ns += NS_PER_S;
    rig_read(rig);
    assert_int_equal(rig_value(rig, "all", "psi.cpu.some"), 1000 * MS);
    fake_now_ns += NS_PER_S;
    rig_read(rig);
    assert_int_equal(rig_value(rig, "all", "psi.cpu.some"), 3 * MS);
}

TEST(an_interval_that_could_not_be_read_is_unknown_and_so_is_the_next)
{
    set_stall("/job", 0);
    SCOPED(session_free) Session *session = session_start("/job", NS_PER_S, true);
    set_file("/job", "cpu.pressure", "");
    tick(session);
    assert_int_equal(rig_sample(session->rig, "/job", "psi.cpu.some")->quality, QUALITY_UNKNOWN);
    set_stall("/job", 900 * MS);
    tick(session);
    assert_int_equal(rig_sample(session->rig, "/job", "psi.cpu.some")->quality, QUALITY_UNKNOWN);
    assert_starves(session, 900 * MS);
}

TEST(throttling_is_wall_time_on_any_number_of_cpus)
{
    for (int cpus = 1; cpus <= 64; cpus *= 4) {
        /* Each CPU runs for 25 ms of a period's 100. */
        SCOPED(free) char *limit = xasprintf("%d 100000\n", cpus * 25 * MS);
        set_file("/job", "cpu.max", limit);
        set_throttled("/job", 0, 0);
        SCOPED(session_free) Session *session = session_start("/job", NS_PER_S, true);
        set_throttled("/job", 6, 6 * cpus * 75 * MS);
        note_activity(session, 0, UINT64_MAX);
        tick(session);
        assert_int_equal(exact(session, "/job", "cpu.throttled"), 6 * 75 * MS);
        assert_int_equal(exact(session, "/job", "cpu.throttled_own"), 6 * 75 * MS);
    }
}

static void make_pod(void)
{
    set_file("/pod", "cpu.max", "100000 100000\n");
    set_throttled("/pod", 0, 0);
    set_full_stall("/pod/app", 0);
}

TEST(an_ancestors_quota_throttles_those_that_wait_under_it)
{
    make_pod();
    set_full_stall("/pod/brief", 0);
    set_full_stall("/pod/idle", 0);
    set_full_stall("/pod/crowded", 0);
    set_throttled("/pod/crowded", 0, 0);
    set_file("/pod/crowded", "cpu.stat.local", "throttled_usec 0\n");
    SCOPED(session_free) Session *session = session_start("/pod/app /pod/brief /pod/idle /pod/crowded", NS_PER_S, true);

    set_throttled("/pod", 10, 4 * 750 * MS);
    set_full_stall("/pod/app", 400 * MS); /* The mean over the two CPUs between which its thread moved. */
    note_activity(session, 0, 0x3);
    set_full_stall("/pod/brief", 60 * MS);
    set_full_stall("/pod/crowded", 900 * MS);
    set_file("/pod/crowded", "cpu.stat.local", "throttled_usec 20000\n");
    tick(session);
    assert_int_equal(exact(session, "/pod/app", "cpu.throttled"), 750 * MS);
    assert_int_equal(exact(session, "/pod/app", "cpu.throttled_own"), 0);
    assert_int_equal(exact(session, "/pod/brief", "cpu.throttled"), 60 * MS);
    assert_int_equal(exact(session, "/pod/idle", "cpu.throttled"), 0);
    assert_int_equal(exact(session, "/pod/crowded", "cpu.throttled"), 20 * MS);
}

TEST(two_quotas_that_throttle_together_do_not_add_up)
{
    make_pod();
    set_file("/pod/app", "cpu.max", "100000 100000\n");
    set_throttled("/pod/app", 0, 0);
    SCOPED(session_free) Session *session = session_start("/pod /pod/app", NS_PER_S, true);
    set_throttled("/pod", 10, 2 * 500 * MS);
    set_throttled("/pod/app", 10, 2 * 500 * MS);
    set_full_stall("/pod/app", 500 * MS);
    note_activity(session, 1, 0x3);
    tick(session);
    assert_int_equal(exact(session, "/pod/app", "cpu.throttled"), 500 * MS);
}

TEST(throttling_keeps_its_total_in_intervals_shorter_than_a_period)
{
    make_pod();
    SCOPED(session_free) Session *session = session_start("/pod/app", 25 * NS_PER_MS, true);
    uint64_t total_us = 0;
    for (int quarter = 1; quarter <= 48; quarter++) {
        int periods = MIN(quarter, 40) / 4, waited = 3 * periods + (quarter < 40 ? MAX(quarter % 4 - 1, 0) : 0);
        set_throttled("/pod", periods, periods * 4 * 75 * MS);
        set_full_stall("/pod/app", waited * 25 * MS);
        tick(session);
        assert_in_range(exact(session, "/pod/app", "cpu.throttled"), 0, 25 * MS);
        total_us += exact(session, "/pod/app", "cpu.throttled");
    }
    assert_int_equal(total_us, 750 * MS);
}

TEST(idle_cgroups_share_a_fixed_rate_of_polls_and_a_busy_one_keeps_its_own)
{
    SCOPED(strings_done) Strings paths = {0};
    for (int i = 0; i < 1500; i++) {
        strings_take_unique(&paths, xasprintf("/many/%d", i));
        set_file(paths.items[i], "memory.current", "4096\n");
    }
    SCOPED(free) char *list = strings_join(&paths, " ");
    SCOPED(session_free) Session *session = session_start(list, NS_PER_S, true);
    tick(session);
    size_t all = 0, busy = 0;
    for (int second = 0; second < 20; second++) {
        note_activity(session, 1499, 1);
        tick(session);
        all += session->rig->frame->samples.count;
        busy += rig_sample(session->rig, "/many/1499", "memory.current") != NULL;
    }
    assert_int_equal(busy, 2);
    assert_in_range(all - busy, 20 * 50 - 2, 20 * 50);
}

TEST(oom_kills_come_from_memory_events_unless_the_hook_counts_them)
{
    set_stall("/job", 0);
    set_file("/job", "memory.events", "low 0\noom 9\noom_kill 4\noom_group_kill 1\n");
    SCOPED(session_free) Session *with_hook = session_start("/job", NS_PER_S, true);
    assert_false(rig_has_column(with_hook->rig, "/job", "oom.kills"));

    SCOPED(session_free) Session *session = session_start("/job", NS_PER_S, false);
    set_file("/job", "memory.events", "low 0\noom 20\noom_kill 7\noom_group_kill 2\n");
    note_activity(session, 0, 1);
    tick(session);
    assert_int_equal(exact(session, "/job", "oom.kills"), 3);
    tick(session);
    assert_int_equal(exact(session, "/job", "oom.kills"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_TREE(each_byte_counts_once_on_any_stack),
        WITH_TREE(a_byte_that_reaches_its_layers_in_different_intervals_counts_once),
        WITH_TREE(the_disks_that_a_cgroup_used_are_those_below_its_volumes),
        WITH_TREE(a_device_that_goes_or_returns_makes_no_spike_and_no_loss),
        WITH_TREE(v1_has_io_only_if_it_counts_on_every_disk_in_use),
        WITH_TREE(writeback_of_a_sleeping_cgroup_is_in_its_interval),
        WITH_TREE(a_controller_that_is_switched_on_loses_nothing),
        WITH_TREE(an_idle_cgroup_is_not_read_each_tick_but_is_at_the_last),
        WITH_TREE(idle_cgroups_share_a_fixed_rate_of_polls_and_a_busy_one_keeps_its_own),
        WITH_TREE(a_task_that_never_runs_stalls_in_each_interval),
        WITH_TREE(no_stall_is_longer_than_its_interval),
        WITH_TREE(no_stall_of_the_machine_is_longer_than_its_interval),
        WITH_TREE(an_interval_that_could_not_be_read_is_unknown_and_so_is_the_next),
        WITH_TREE(throttling_is_wall_time_on_any_number_of_cpus),
        WITH_TREE(an_ancestors_quota_throttles_those_that_wait_under_it),
        WITH_TREE(two_quotas_that_throttle_together_do_not_add_up),
        WITH_TREE(throttling_keeps_its_total_in_intervals_shorter_than_a_period),
        WITH_TREE(oom_kills_come_from_memory_events_unless_the_hook_counts_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
