/* The names of guests, of what runs in them, and of both in history from before they had them. */
#include "host/former_names.h"
#include "model/relabel.h"
#include "tests/unit/runtime_tree.h"

#define NGINX "/system.slice/nginx.service"
#define VM "/machine.slice/machine-qemu\\x2d1\\x2dweb.scope"
#define ALLOCATION "5a1c9e07-3b2d-4f6e-8a90-0123456789ab"
#define SLURM "/system.slice/slurmstepd.scope"
#define PODMAN "/var/lib/containers/storage"
#define POD_JSON(name) "\x01\x7f" OTHER_ID name "{'id':'" OTHER_ID "','name':'" name "','labels':{}}\x02"

typedef struct {
    const char *path, *label;
} Expectation;

static void assert_labels(const Expectation *cases)
{
    for (; cases->path; cases++) {
        assert_string_equal(label_of(cases->path), cases->label);
        assert_true(text_equal(cases->label, "-") || strchr(cases->label, '?') || means(cases->label, cases->path));
    }
}

#define ASSERT_LABELS(...) assert_labels((const Expectation[]){__VA_ARGS__, {0}})

TEST(a_unit_is_the_hosts_only_in_the_hosts_tree)
{
    put_file(DOCKER_CONFIG, "{'Name': '/web'}");
    put_file("/var/log/containers/cart-0_shop_app-" OTHER_ID ".log", "");
    const Expectation guests[] = {
        {"/lxc.payload.web1" NGINX, "web1/nginx.service"},
        {"/system.slice/docker-" ID ".scope" NGINX, "web/nginx.service"},
        {"/machine.slice/libpod-" ID ".scope/container" NGINX, "web/nginx.service"},
        {SYSTEMD_POD "/cri-containerd-" OTHER_ID ".scope" NGINX, "shop/cart-0/app/nginx.service"},
        {CGROUPFS_POD NGINX, "pod" UID "/nginx.service"},
        {USERS_CGROUPS "app.slice/nginx.service", "user@1234.service/nginx.service"},
        {"/lxc.payload.web1" USERS_CGROUPS "app.slice/nginx.service", "web1/user@1234.service/nginx.service"},
        {"/lxc.payload.web1/lxc.payload.inner" NGINX, "web1/inner/nginx.service"},
        {"/sandbox" NGINX, "sandbox/nginx.service"},
        {"/sandbox/a/nginx.service", "sandbox/a/nginx.service"},
        {"/system.slice/sandbox.service/a" NGINX, "sandbox.service/a/nginx.service"},
        {"/sandbox.slice" NGINX, "sandbox.slice/nginx.service"},
        {"/lxc.payload.system.slice" NGINX, "lxc.payload.system.slice/nginx.service"},
        {"/lxc/nginx.service", "lxc/nginx.service"},
        {0},
    };
    assert_labels(guests);
    for (const Expectation *guest = guests; guest->path; guest++)
        assert_false(means("nginx.service", guest->path) || means("nginx", guest->path) ||
                     means("*.service", guest->path) || means("system.slice/nginx.service", guest->path));
    assert_true(means("web1/nginx", guests[0].path) && means("*/nginx.service", guests[0].path));
    assert_true(means("cart-0/app/nginx", guests[3].path));
    ASSERT_LABELS({"/a.slice/a-b.slice/nginx.service", "nginx.service"}, {"/nginx.service", "nginx.service"},
                  {"/_cpu.slice/cpu-a.slice", "cpu-a.slice"}, {"/lxc.payload.web1/init.scope", "web1/init.scope"},
                  {"/lxc.payload.web1/system.slice", "web1/system.slice"}, {"/lxc.payload.web1" NGINX "/workers", "-"},
                  {"/sandbox.slice/init.scope", "sandbox.slice/init.scope"}, {"/sandbox/a/b", "-"});
}

TEST(a_guest_is_the_hosts_only_if_the_host_made_it)
{
    put_file("/var/lib/incus/containers/shop_web1/config", "");
    ASSERT_LABELS({USERS_CGROUPS "app.slice/lxc-web1-0.scope/lxc.payload.web1", "user@1234.service/web1"},
                  {USERS_CGROUPS "lxc.payload.shop_web1", "user@1234.service/shop_web1"},
                  {USERS_CGROUPS "machine.slice/machine-db.scope", "user@1234.service/db"},
                  {"/system.slice/app.service/lxc.payload.web1", "app.service/web1"},
                  {"/lxc.payload.web1" VM, "web1/web"}, {"/lxc.payload.web1" SLURM "/job_7", "web1/slurm/7"},
                  {"/lxc.payload.web1/system.slice/docker-" ID ".scope", "web1/" SHORT_ID "?"},
                  {"/machine.slice/machine-sshd.service.scope", "machine-sshd.service.scope"});
    assert_false(means("7", "/lxc.payload.web1" SLURM "/job_7") || means("web", "/lxc.payload.web1" VM));
    assert_false(means("redis", "/lxc.payload.web1/nomad.slice/" ALLOCATION ".redis.scope"));
}

TEST(lxc_and_incus)
{
    put_file("/var/lib/incus/containers/my_shop_web1/config", "");
    put_file("/var/snap/lxd/common/lxd/containers/lab_db/config", "");
    put_file("/var/lib/lxc/my_box/config", "");
    put_file("/var/lib/lxc/node/config", "");
    put_file("/var/lib/lxc/node-2/config", "");
    ASSERT_LABELS({"/lxc.payload.web1", "web1"}, {"/lxc.monitor.web1", "web1/lxc.monitor"}, {"/lxc.pivot", "-"},
                  {"/lxc.payload.my_shop_web1", "my_shop/web1"}, {"/lxc.payload.lab_db", "lab/db"},
                  {"/lxc.monitor.my_shop_web1", "my_shop/web1/lxc.monitor"},
                  {"/lxc.payload.my_shop_web1" NGINX, "my_shop/web1/nginx.service"}, {"/lxc.payload.my_box", "my_box"},
                  {"/lxc.payload.node-1", "node"}, {"/lxc.payload.node-2", "node-2"}, {"/lxc.payload.x-1", "x-1"},
                  {"/lxc.payload.lab_db-1", "lab/db"}, {"/lxc.payload/old", "old"}, {"/lxc/100", "100"},
                  {"/lxc.monitor/100", "100/lxc.monitor"}, {"/lxc/100/ns" NGINX, "100/nginx.service"},
                  {"/lxc/lxc.payload.web1", "web1"}, {"/system.slice/lxc@web1.service/lxc.payload.web1", "web1"});
    assert_true(means("my_shop_web1", "/lxc.payload.my_shop_web1"));
    assert_false(means("web1", "/lxc.payload.my_shop_web1") || means("web1", "/lxc.monitor.web1"));
}

TEST(systemd_nspawn)
{
    const char *service = "/machine.slice/systemd-nspawn@my-db.service";
    const char *unit = "/machine.slice/machine-my\\x2ddb.scope/payload" NGINX;
    ASSERT_LABELS({service, "my-db"}, {unit, "my-db/nginx.service"}, {"/machine.slice/my-db.scope", "my-db"},
                  {"/machine.slice/machine-my\\x2ddb.scope", "my-db"},
                  {"/machine.slice/systemd-nspawn@db.service/payload", "db/payload"},
                  {"/machine.slice/systemd-nspawn@db.service/supervisor", "db/supervisor"},
                  {"/machine.slice/systemd-nspawn@db.service/payload" NGINX, "db/nginx.service"},
                  {"/machine.slice/run-r1.scope", "run-r1.scope"}, {"/system.slice/db.scope", "db.scope"});
    assert_true(means("systemd-nspawn@my-db", service) && means("machine-my\\x2ddb.scope/nginx.service", unit));
}

static void put_domain(const char *driver, const char *name, int id)
{
    SCOPED(free) char *path = xasprintf("/run/libvirt/%s/%s.xml", driver, name);
    SCOPED(free)
    char *status = xasprintf("<domstatus state='running' pid='9'>\n  <vcpus><vcpu id='1' pid='10'/></vcpus>\n"
                             "  <domain type='kvm' id='%d'>\n    <iothread id='1'/>\n  </domain>\n</domstatus>",
                             id);
    put_verbatim(path, status);
}

TEST(libvirt_with_and_without_systemd)
{
    ASSERT_LABELS({VM, "web?"}, {VM "/libvirt", "web/libvirt"}, {VM "/libvirt/vcpu0", "web/vcpu0"},
                  {VM "/libvirt/emulator", "web/emulator"}, {VM "/iothread1", "web/iothread1"},
                  {"/machine/qemu-1-web.libvirt-qemu/vcpu0", "web/vcpu0"},
                  {"/machine.slice/machine-qemu\\x2dann\\x2d3\\x2dlab\\x2d2.scope", "lab-2"});
    put_domain("qemu", "web", 1);
    put_domain("lxc", "box", 4242);
    ASSERT_LABELS({VM, "web"}, {"/machine/qemu-1-web.libvirt-qemu", "web"},
                  {"/machine/a.partition/lxc-4242-box.libvirt-lxc", "box"},
                  {"/machine.slice/machine-a.slice/machine-lxc\\x2d4242\\x2dbox.scope", "box"},
                  {"/machine.slice/machine-lxc\\x2d4242\\x2dbox.scope/libvirt" NGINX, "box/nginx.service"});
    assert_true(means("machine-qemu\\x2d1\\x2dweb.scope", VM) && means("machine-qemu-1-web.scope", VM));
}

#define FIRST_57 "a-name-that-is-so-long-that-libvirt-has-to-cut-it-short-x"

TEST(libvirt_names_that_the_path_cannot_hold)
{
    put_domain("qemu", "Win 11_test", 2);
    put_domain("qemu", FIRST_57 "-one", 3);
    put_domain("qemu", FIRST_57 "-two", 4);
    put_domain("qemu", "\xe6\x9c\xba", 5);
    put_domain("qemu", "web.", 11);
    ASSERT_LABELS({"/machine/qemu-2-Win11test.libvirt-qemu", "Win 11_test"},
                  {"/machine/qemu-2-Win11test.libvirt-qemu/vcpu1", "Win 11_test/vcpu1"},
                  {"/machine/qemu-3-" FIRST_57 ".libvirt-qemu", FIRST_57 "-one"},
                  {"/machine/qemu-4-" FIRST_57 ".libvirt-qemu", FIRST_57 "-two"},
                  {"/machine.slice/machine-qemu\\x2d5.scope", "\xe6\x9c\xba"}, {VM, "web?"});
    assert_true(means("Win11test", "/machine/qemu-2-Win11test.libvirt-qemu"));
}

TEST(nomad_under_each_driver)
{
    put_file(DOCKER_CONFIG, "{'Name': '/redis-" ALLOCATION "', 'Config': {'Labels': "
                            "{'com.hashicorp.nomad.alloc_id': '" ALLOCATION "'}}}");
    const Expectation tasks[] = {
        {"/nomad.slice/share.slice/" ALLOCATION ".redis.scope", "redis-5a1c9e07"},
        {"/nomad.slice/reserve.slice/" ALLOCATION ".redis.scope", "redis-5a1c9e07"},
        {"/nomad.slice/" ALLOCATION ".redis.scope", "redis-5a1c9e07"},
        {"/nomad/" ALLOCATION ".redis", "redis-5a1c9e07"},
        {"/system.slice/docker-" ID ".scope", "redis-" ALLOCATION},
        {0},
    };
    assert_labels(tasks);
    for (const Expectation *task = tasks; task->path; task++)
        assert_true(means("redis", task->path) && means("5a1c9e07", task->path) && means(ALLOCATION, task->path) &&
                    means("redis-5a1c9e07", task->path) && means("redis-" ALLOCATION, task->path));
    assert_false(means("sshd.service", "/nomad/" ALLOCATION ".sshd.service"));
}

TEST(slurm_jobs_and_steps)
{
    ASSERT_LABELS({SLURM, "slurmstepd.scope"}, {SLURM "/system", "-"}, {SLURM "/job_123", "slurm/123"},
                  {SLURM "/job_123/step_batch", "slurm/123.batch"},
                  {SLURM "/job_123/step_0/user/task_2", "slurm/123.0/user/task_2"},
                  {"/system.slice/node1_slurmstepd.scope/job_123/step_0", "slurm/123.0"},
                  {"/slurm_node1/uid_1000/job_123/step_extern", "slurm/123.extern"}, {"/batch/x/job_123", "-"});
    assert_true(means("123", SLURM "/job_123") && means("123.0", SLURM "/job_123/step_0"));
    assert_false(means("123", SLURM "/job_123/step_0") || means("123", SLURM "/job_1234"));
}

TEST(a_slurm_job_under_its_sluid)
{
    const char *job = SLURM "/sEKNKTV3WPV500", *step = SLURM "/sEKNKTV3WPV500/step_0";
    assert_string_equal(label_of(job), "slurm/sEKNKTV3WPV500?");
    put_file("/sys/fs/cgroup" SLURM "/sEKNKTV3WPV500/step_0/slurm/cgroup.procs", "77\n");
    put_file("/proc/77/cmdline", "slurmstepd: [123.0]");
    ASSERT_LABELS({job, "slurm/123"}, {step, "slurm/123.0"});
    assert_true(means("123", job) && means("sEKNKTV3WPV500", job) && means("sEKNKTV3WPV500.0", step));
}

TEST(podman_pods_under_both_drivers)
{
    const char *slice = "/machine.slice/machine-libpod_pod_" OTHER_ID ".slice";
    assert_string_equal(label_of(slice), "ffffffffffff?");
    put_file(PODMAN "/libpod/bolt_state.db", POD_JSON("shop"));
    put_file(PODMAN "/overlay-containers/containers.json", "[{'id': '" ID "', 'names': ['cart']}]");
    ASSERT_LABELS({slice, "shop"}, {"/libpod_parent/" OTHER_ID, "shop"},
                  {"/machine.slice/machine-libpod_pod_" OTHER_ID ".slice/libpod-" ID ".scope", "cart"},
                  {"/libpod_parent/" OTHER_ID "/libpod-" ID, "cart"});
    assert_true(means("ffffffffffff", slice));

    /* Wherever the record lies across two reads. */
    for (int before = (256 << 10) - 160; before < (256 << 10) - 40; before += 7) {
        SCOPED(free) char *database = xasprintf("%*s" POD_JSON("moved"), before, "");
        put_file(PODMAN "/db.sql", database);
        assert_string_equal(label_of(slice), "moved");
    }
}

TEST(a_rootless_pod_only_from_its_users_own_files)
{
    const char *slice = USERS_CGROUPS "user.slice/user-libpod_pod_" OTHER_ID ".slice";
    const char *database = "/home/u/.local/share/containers/storage/db.sql";
    put_file(PODMAN "/db.sql", POD_JSON("roots"));
    put_for(0, database, POD_JSON("shop"));
    assert_string_equal(label_of(slice), "ffffffffffff?");
    put_for(1234, database, POD_JSON("shop"));
    assert_string_equal(label_of(slice), "shop");
    put_for(1234, database, POD_JSON("sshd.service"));
    assert_string_equal(label_of(slice), "user@1234.service/sshd.service");
}

TEST(nerdctl_has_a_new_name_outside_the_bundle)
{
    put_file("/run" TASKS "/default/" ID "/config.json", "{'annotations': {'nerdctl/name': 'cache'}}");
    put_file("/var/lib/nerdctl/1935db59/etchosts/default/" ID "/meta.json", "{'Name': 'renamed'}");
    assert_string_equal(label_of("/default/" ID), "renamed");
}

TEST(former_names_are_bounded_and_outlast_the_process)
{
    SCOPED(free) char *folder = sysroot_path("/run/pmud");
    former_names_keep_in(folder);
    for (int i = 0; i < 10; i++) {
        SCOPED(free) char *name = xasprintf("name %d", i);
        former_names_add(0, ID, name);
    }
    former_names_add(1234, ID, "a users");
    former_names_keep_in(folder);
    put_file(DOCKER_CONFIG, "{'Name': '/web'}");
    assert_true(means("name 2", "/docker/" ID) && means("name 9/nginx", "/docker/" ID NGINX));
    assert_false(means("name 1", "/docker/" ID) || means("a users", "/docker/" ID));
    former_names_keep_in("/nonexistent");
}

TEST(older_history_gets_todays_names)
{
    const struct {
        const char *name, *stored, *shown;
    } cases[] = {
        {NGINX, "nginx.service", "nginx.service"},
        {"/lxc.payload.web1", NULL, "web1"},
        {"/lxc.payload.web1" NGINX, "nginx.service", "web1/nginx.service"},
        {VM, "machine-qemu\\x2d1\\x2dweb.scope", "web"},
        {"/machine.slice/machine-db.scope/payload" NGINX, "machine-db.scope/nginx.service", "db/nginx.service"},
        {"/docker/" ID, "web", "web"},
        {"/docker/" ID NGINX, "web/nginx.service", "web/nginx.service"},
        {"/docker/" ID USERS_CGROUPS "a.service", "user@1234.service/a.service",
         SHORT_ID "/user@1234.service/a.service"},
        {"/lxc.payload.web1/docker/" ID, SHORT_ID, "web1/" SHORT_ID},
        {SYSTEMD_POD, "shop/cart-0", "shop/cart-0"},
        {CGROUPFS_POD "/" ID NGINX, "shop/cart-0/app/nginx.service", "shop/cart-0/app/nginx.service"},
        {"/default/redis", "redis", "redis"},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        SCOPED(target_unref) Target *target = target_new(TARGET_CGROUP, cases[i].name);
        target->label = xstrdup(cases[i].stored);
        cgroup_target_relabel(target);
        assert_string_equal(target->label, cases[i].shown);
    }
}

TEST(a_bare_name_suggests_the_guests_unit)
{
    Nearest nearest = {.typed = "nginx"};
    const char *labels[] = {"nginy", "web1/nginx.service", "ngin"};
    for (size_t i = 0; i < LENGTH_OF(labels); i++)
        cgroup_offer_label(&nearest, labels[i]);
    assert_string_equal(nearest.choice, "web1/nginx.service");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_TREE(a_unit_is_the_hosts_only_in_the_hosts_tree),
        IN_TREE(a_guest_is_the_hosts_only_if_the_host_made_it),
        IN_TREE(lxc_and_incus),
        IN_TREE(systemd_nspawn),
        IN_TREE(libvirt_with_and_without_systemd),
        IN_TREE(libvirt_names_that_the_path_cannot_hold),
        IN_TREE(nomad_under_each_driver),
        IN_TREE(slurm_jobs_and_steps),
        IN_TREE(a_slurm_job_under_its_sluid),
        IN_TREE(podman_pods_under_both_drivers),
        IN_TREE(a_rootless_pod_only_from_its_users_own_files),
        IN_TREE(nerdctl_has_a_new_name_outside_the_bundle),
        IN_TREE(former_names_are_bounded_and_outlast_the_process),
        IN_TREE(older_history_gets_todays_names),
        IN_TREE(a_bare_name_suggests_the_guests_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
