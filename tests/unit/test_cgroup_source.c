/* The cgroup source on a fake tree and a fake clock: which cgroups it watches, and which values they have. */
#include "host/cgroup.h"
#include "host/sysroot.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "lib/text.h"
#include "tests/unit/cgroup_rig.h"
#include "tests/unit/fake_cgroups.h"

#define CONTAINER "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void set_cpu_time(const char *cgroup, int used_us)
{
    SCOPED(free) char *text = xasprintf("usage_usec %d\nuser_usec 0\n", used_us);
    set_file(cgroup, "cpu.stat", text);
}

static Rig *rig_for(const char *argument, int64_t interval_ns, bool with_events)
{
    Rig *rig = rig_new(interval_ns, with_events);
    if (argument)
        strings_add(&rig->spec.cgroups, argument);
    if (with_events) /* The kernel cannot count a fake cgroup. With no CPU online, each seems never to run. */
        rig->context.online = (CpuSet){0};
    return rig;
}

static Rig *started(const char *argument, int64_t interval_ns, bool with_events)
{
    Rig *rig = rig_for(argument, interval_ns, with_events);
    assert_int_equal(rig_start(rig), 0);
    return rig;
}

static void tick(Rig *rig)
{
    rig_maintain(rig);
    fake_now_ns += rig->layout->interval_ns;
    rig_read(rig);
}

static void assert_refused(const char *argument, int code, const char *words)
{
    SCOPED(rig_free) Rig *rig = rig_for(argument, NS_PER_S, false);
    assert_int_equal(rig_start(rig), code);
    if (!strstr(rig->error.message, words))
        fail_msg("'%s' lacks '%s'", rig->error.message, words);
}

TEST(the_v1_controller_wins_where_it_is_mounted)
{
    put("/sys/fs/cgroup/perf event", "tasks", "");
    put("/proc/self", "mountinfo",
        "29 25 0:25 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n" V2_LINE
        "31 25 0:27 /docker /mnt/part rw - cgroup cgroup rw,perf_event\n"
        "32 25 0:27 / /sys/fs/cgroup/perf\\040event rw - cgroup cgroup rw,freezer,perf_event\n");
    SCOPED(cgroup_mount_done) CgroupMount mount = CGROUP_MOUNT_NONE;
    assert_int_equal(cgroup_mount_open(&mount, NULL), 0);
    assert_string_equal(mount.point, "/sys/fs/cgroup/perf event");
    assert_false(mount.unified);
    assert_true(mount.v2_root >= 0);

    SCOPED(rig_free) Rig *rig = started("/", NS_PER_S, true);
    assert_string_equal(rig->context.backend, "perf");
#ifdef HAVE_BPF
    assert_true(rig_has_note(rig, "cgroup v1"));
#endif
}

TEST(a_machine_without_cgroups_is_refused)
{
    put("/proc/self", "mountinfo", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n");
    assert_refused("/", ERROR_UNMEASURABLE, "no cgroup tree is mounted");
}

TEST(no_path_leads_out_of_the_tree)
{
    put("/outside", "cpu.pressure", "some total=1\n");
    SCOPED(free) char *outside = sysroot_path("/outside"), *link = sysroot_path(MOUNT "/link");
    assert_int_equal(symlink(outside, link), 0);

    SCOPED(cgroup_mount_done) CgroupMount mount = CGROUP_MOUNT_NONE;
    assert_int_equal(cgroup_mount_open(&mount, NULL), 0);
    assert_true(cgroup_open(mount.root, "/link", 0) < 0);
    assert_true(cgroup_open(mount.root, "/system.slice/../../../../outside", 0) < 0);
    assert_refused("link", ERROR_UNKNOWN_NAME, "unknown cgroup");
    assert_refused("../../../outside", ERROR_UNKNOWN_NAME, "unknown cgroup");
}

TEST(every_spelling_finds_the_same_cgroup)
{
    static const char *const spellings[] = {
        "system.slice/nginx.service",
        "//system.slice/./nginx.service/",
        "/sys/fs/cgroup/system.slice/nginx.service",
        "nginx.service",
        "nginx",
        "system.slice/*",
    };
    for (size_t i = 0; i < LENGTH_OF(spellings); i++) {
        SCOPED(rig_free) Rig *rig = started(spellings[i], NS_PER_S, false);
        assert_int_equal(rig->frame->roster->count, 1);
        assert_string_equal(rig_target(rig, "/system.slice/nginx.service")->label, "nginx.service");
    }
}

TEST(mistakes_are_named)
{
    set_stall("/other.slice/nginx.service", 0);
    assert_refused("system.slice/ngnix.service", ERROR_UNKNOWN_NAME, "did you mean 'system.slice/nginx.service'?");
    assert_refused("ngnix.service", ERROR_UNKNOWN_NAME, "did you mean 'nginx.service'?");
    assert_refused("nginx.service", ERROR_USAGE, "/other.slice/nginx.service");
    assert_refused("nginx.service", ERROR_USAGE, "/system.slice/nginx.service");
    assert_refused("", ERROR_USAGE, "empty");
}

TEST(a_glob_and_a_session_that_allows_missing_cgroups_wait)
{
    SCOPED(rig_free) Rig *waiting = rig_for("late.service", NS_PER_S, false);
    waiting->spec.allow_missing = true;
    assert_int_equal(rig_start(waiting), 0);
    SCOPED(rig_free) Rig *glob = started("jobs.slice/*", NS_PER_S, false);
    assert_true(rig_has_note(waiting, "no cgroup matches 'late.service' yet"));
    assert_true(rig_has_note(glob, "no cgroup matches 'jobs.slice/*' yet"));

    set_stall("/jobs.slice/late.service", 70);
    tick(waiting);
    tick(glob);
    assert_int_equal(rig_value(waiting, "/jobs.slice/late.service", "psi.cpu.some"), 70);
    assert_int_equal(rig_value(glob, "/jobs.slice/late.service", "psi.cpu.some"), 70);
}

TEST(a_removed_cgroup_has_one_last_frame)
{
    SCOPED(rig_free) Rig *rig = started("nginx", NS_PER_S, false);
    remove_below(MOUNT "/system.slice");
    tick(rig);
    uint32_t first = rig_target(rig, "/system.slice/nginx.service")->id;
    tick(rig);
    assert_int_equal(rig->frame->roster->count, 0);

    set_stall("/system.slice/nginx.service", 5);
    tick(rig);
    assert_int_not_equal(rig_target(rig, "/system.slice/nginx.service")->id, first);
    assert_int_equal(rig_value(rig, "/system.slice/nginx.service", "psi.cpu.some"), 5);
}

TEST(a_container_is_found_once_its_runtime_names_it)
{
    SCOPED(rig_free) Rig *by_glob = started("docker/*", NS_PER_S, false), *by_name = started("we?", NS_PER_S, false);
    set_stall("/docker/" CONTAINER, 0);
    tick(by_glob);
    tick(by_name);
    assert_null(rig_target(by_name, "/docker/" CONTAINER));

    put("/var/lib/docker/containers/" CONTAINER, "config.v2.json", "{\"Name\": \"/web\"}");
    assert_int_equal(poll(&(struct pollfd){.fd = by_name->source->wake_fd, .events = POLLIN}, 1, 60000), 1);
    tick(by_glob);
    tick(by_name);
    assert_string_equal(rig_target(by_glob, "/docker/" CONTAINER)->label, "web");
    assert_string_equal(rig_target(by_name, "/docker/" CONTAINER)->label, "web");
}

TEST(controllers_give_their_values)
{
    set_file("/job", "cpu.stat", "usage_usec 9\nnr_throttled 1\nthrottled_usec 100\n");
    set_file("/job", "io.stat", "");
    set_file("/job", "memory.current", "4096\n");
    set_cpu_time("/system.slice", 1);
    SCOPED(rig_free) Rig *rig = started("*", NS_PER_S, false);
    assert_false(rig_has_column(rig, "/system.slice", "cpu.throttled"));
    assert_false(rig_has_column(rig, "/system.slice", "io.read"));
    assert_false(rig_has_column(rig, "/job", "psi.cpu.some"));

    set_file("/job", "cpu.stat", "usage_usec 9\nnr_throttled 2\nthrottled_usec 350\n");
    set_file("/job", "io.stat", "8:0 rbytes=10 wbytes=200 rios=1 dbytes=7\n8:16 rbytes=5 wbytes=0 rios=1 dbytes=7\n");
    tick(rig);
    assert_int_equal(rig_value(rig, "/job", "cpu.throttled"), 250);
    assert_int_equal(rig_value(rig, "/job", "io.read"), 15);
    assert_int_equal(rig_value(rig, "/job", "io.write"), 200);
    assert_int_equal(rig_value(rig, "/job", "memory.current"), 4096);

    int readings = 0;
    for (int second = 0; second < 100; second++) {
        tick(rig);
        readings += rig_sample(rig, "/job", "memory.current") != NULL;
    }
    assert_in_range(readings, 9, 11);
}

TEST(columns_follow_controllers_that_are_switched)
{
    SCOPED(rig_free) Rig *rig = started("system.slice", NS_PER_S, true);
    set_file("/system.slice", "memory.current", "1\n");
    assert_int_equal(remove_below(MOUNT "/system.slice/cpu.pressure"), 0);
    for (int second = 0; second < 62; second++)
        tick(rig);
    assert_true(rig_has_column(rig, "/system.slice", "memory.current"));
    assert_false(rig_has_column(rig, "/system.slice", "psi.cpu.some"));
    assert_int_equal(rig->frame->roster->count, 1);
}

TEST(the_busiest_leaves_are_chosen_again_as_load_shifts)
{
    set_cpu_time("/parent", 9000000);
    set_cpu_time("/parent/a", 5000000);
    set_cpu_time("/parent/b", 10);
    SCOPED(rig_free) Rig *rig = rig_for(NULL, NS_PER_S, false);
    rig->spec.top_cgroups = 1;
    assert_int_equal(rig_start(rig), 0);
    tick(rig);
    assert_true(rig_target(rig, "/parent/a")->intermittent);

    set_cpu_time("/parent/a", 5100000);
    set_cpu_time("/parent/b", 500000);
    tick(rig);
    assert_non_null(rig_target(rig, "/parent/b"));
    assert_int_equal(rig->frame->roster->count, 1);

    set_cpu_time("/parent/a", 5700000); /* Ahead, but too little to take over. */
    set_cpu_time("/parent/b", 950000);
    tick(rig);
    assert_non_null(rig_target(rig, "/parent/b"));
}

TEST(isolated_cpus_are_left_alone_unless_asked_for)
{
    SCOPED(rig_free) Rig *excluded = rig_for("/", NS_PER_S, false), *asked = rig_for("/", NS_PER_S, false);
    cpuset_add(&excluded->host.topology.isolated, 0);
    cpuset_add(&asked->host.topology.isolated, 0);
    cpuset_add(&asked->spec.cpus, 0);
    assert_int_equal(rig_start(excluded), 0);
    assert_int_equal(rig_start(asked), 0);
    assert_true(rig_has_note(excluded, "isolated CPUs 0"));
    assert_false(rig_has_note(asked, "isolated"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_TREE(the_v1_controller_wins_where_it_is_mounted),
        WITH_TREE(a_machine_without_cgroups_is_refused),
        WITH_TREE(no_path_leads_out_of_the_tree),
        WITH_TREE(every_spelling_finds_the_same_cgroup),
        WITH_TREE(mistakes_are_named),
        WITH_TREE(a_glob_and_a_session_that_allows_missing_cgroups_wait),
        WITH_TREE(a_removed_cgroup_has_one_last_frame),
        WITH_TREE(a_container_is_found_once_its_runtime_names_it),
        WITH_TREE(controllers_give_their_values),
        WITH_TREE(columns_follow_controllers_that_are_switched),
        WITH_TREE(the_busiest_leaves_are_chosen_again_as_load_shifts),
        WITH_TREE(isolated_cpus_are_left_alone_unless_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
