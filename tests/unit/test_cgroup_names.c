#include "tests/unit/runtime_tree.h"

#define KUBELET_LABELS                                                                                                 \
    "{'io.kubernetes.pod.namespace': 'shop', 'io.kubernetes.pod.name': 'cart-0', 'io.kubernetes.container.name': "     \
    "'app'}"
#define CRI_POD "'io.kubernetes.cri.sandbox-namespace': 'shop', 'io.kubernetes.cri.sandbox-name': 'cart-0'"

TEST(paths_match_however_they_are_written)
{
    const char *spellings[] = {"a/b", "/a/b", "//a/./b/", "/sys/fs/cgroup/a/b", "/sys/fs/cgroup/unified/a/b"};
    for (size_t i = 0; i < LENGTH_OF(spellings); i++) {
        assert_true(means(spellings[i], "/a/b"));
        assert_false(means(spellings[i], "/a") || means(spellings[i], "/a/b/c") || means(spellings[i], "/"));
    }
    assert_true(means("/", "/") && means("/sys/fs/cgroup", "/"));
    assert_false(means("", "/") || means("/", "/a") || means("b", "/a/b") || means("/sys/fs/cgroupa", "/a"));
}

TEST(a_glob_stops_at_a_slash)
{
    assert_true(means("a/*", "/a/b") && means("/*/[ab]", "/a/b") && means("*.service", "/system.slice/x.service"));
    assert_false(means("a/*", "/a") || means("a/*", "/a/b/c") || means("*", "/"));
    assert_true(means("odd[1]", "/odd[1]"));
}

TEST(units_are_named)
{
    const char *nginx = "/system.slice/nginx.service";
    assert_string_equal(label_of(nginx), "nginx.service");
    assert_true(means("nginx", nginx) && means("nginx.service", nginx));
    assert_false(means("ngin", nginx) || means("nginx.scope", nginx) || means("init", "/init.scope"));
    assert_string_equal(label_of("/system.slice/_cpu.service"), "cpu.service");
    assert_string_equal(label_of("/system.slice/nginx.service/workers"), "-");
    assert_string_equal(label_of("/"), "-");
}

TEST(an_escaped_unit_matches_both_ways)
{
    const char *path = "/system.slice/system-my\\x2djob.slice/my-job@a\\x20b.service";
    assert_true(means("my-job@a\\x20b.service", path) && means("my-job@a b", path) && means("my-job@a\\x*", path));
    assert_true(means(path, path));
}

TEST(a_nested_managers_unit_is_not_the_machines)
{
    const char *path = "/user.slice/user-1000.slice/user@1000.service/app.slice/nginx.service";
    assert_string_equal(label_of(path), "user@1000.service/nginx.service");
    assert_false(means("nginx.service", path));
    put_file(DOCKER_CONFIG, "{'Name': '/web'}");
    assert_string_equal(label_of("/docker/" ID "/system.slice/nginx.service"), "web/nginx.service");
}

TEST(docker_under_both_drivers)
{
    const char *scope = "/system.slice/docker-" ID ".scope";
    assert_string_equal(label_of(scope), SHORT_ID "?");
    put_file(DOCKER_CONFIG,
             "{'ID': '" ID "', 'Big': 18446744073709551615, 'Config': {'Labels': null}, 'Name': '/web'}");
    assert_string_equal(label_of(scope), "web");
    assert_string_equal(label_of("/docker/" ID), "web");
    assert_true(means("web", scope) && means("0123", scope) && means(ID, scope) && means("docker-" ID ".scope", scope));
    assert_false(means("012", scope) || means("1234", scope) || means("0*", scope) || means("we", scope));
}

TEST(docker_with_its_data_elsewhere)
{
    put_file("/etc/docker/daemon.json", "{'data-root': '/srv/docker'}");
    put_file("/srv/docker/containers/" ID "/config.v2.json", "{'Name': '/web'}");
    assert_string_equal(label_of("/docker/" ID), "web");
}

TEST(podman_under_both_drivers)
{
    put_file("/var/lib/containers/storage/overlay-containers/containers.json",
             "[{'id': '" OTHER_ID "', 'names': ['db'], 'metadata': '{}', 'flags': {'a': 1}}]");
    put_file("/var/lib/containers/storage/overlay-containers/volatile-containers.json",
             "[{'id': 'x', 'flags': {}}, {'id': '" ID "', 'names': ['job']}]");
    assert_string_equal(label_of("/machine.slice/libpod-" OTHER_ID ".scope"), "db");
    assert_string_equal(label_of("/libpod_parent/libpod-" ID), "job");
    assert_string_equal(label_of("/machine.slice/libpod-" ID ".scope/container"), "job/container");
    assert_false(means("job", "/machine.slice/libpod-conmon-" ID ".scope"));
}

#define USERS_CONTAINER USERS_CGROUPS "libpod-" ID ".scope"
#define USERS_FOLDER "/home/u/.local/share/containers/storage/overlay-containers"
#define USERS_LIST USERS_FOLDER "/containers.json"

TEST(rootless_podman_only_from_its_users_own_files)
{
    put_for(0, USERS_LIST, "[{'id': '" ID "', 'names': ['toolbox']}]");
    assert_string_equal(label_of(USERS_CONTAINER), SHORT_ID "?");
    put_for(1234, USERS_LIST, "[{'id': '" ID "', 'names': ['toolbox']}]");
    assert_string_equal(label_of(USERS_CONTAINER), "toolbox");

    SCOPED(free) char *folder = sysroot_path(USERS_FOLDER), *moved = sysroot_path("/elsewhere");
    assert_true(rename(folder, moved) == 0 && symlink(moved, folder) == 0);
    assert_string_equal(label_of(USERS_CONTAINER), SHORT_ID "?");

    SCOPED(free) char *list = sysroot_path(USERS_LIST);
    assert_true(unlink(folder) == 0 && mkdir(folder, 0755) == 0 && mkfifo(list, 0600) == 0 &&
                chown(list, 1234, 1234) == 0);
    assert_string_equal(label_of(USERS_CONTAINER), SHORT_ID "?");
}

TEST(a_users_cgroup_cannot_pass_for_one_of_the_machines)
{
    put_for(0, DOCKER_CONFIG, "{'Name': '/web'}");
    put_file("/var/log/pods/shop_cart-0_" UID "/log", "");
    assert_string_equal(label_of(USERS_CONTAINER), SHORT_ID "?");
    assert_false(means("shop/cart-0", USERS_CGROUPS POD_SLICE));

    put_for(1234, USERS_LIST, "[{'id': '" ID "', 'names': ['sshd.service']}]");
    assert_string_equal(label_of(USERS_CONTAINER), "user@1234.service/sshd.service");
    assert_false(means("sshd", USERS_CONTAINER));
    put_for(1234, USERS_FOLDER "/" ID "/userdata/config.json", "{'annotations': " KUBELET_LABELS "}");
    assert_string_equal(label_of(USERS_CONTAINER), "user@1234.service/app");
    assert_false(means("cart-0", USERS_CONTAINER));
}

TEST(a_user_whose_files_are_slow_is_put_off_and_others_are_not)
{
    const char *path = "/user.slice/user-1235.slice/user@1235.service/docker-" ID ".scope";
    SCOPED(free) char *slow = xasprintf("{'Name': '/slow', 'padding': '%0400000d'}", 0);
    put_for(1235, "/home/v/.local/share/docker/containers/" ID "/config.v2.json", slow);
    put_for(1234, USERS_LIST, "[{'id': '" ID "', 'names': ['toolbox']}]");
    assert_string_equal(label_of(path), "slow");
    for (int reads = 0; text_equal(label_of(path), "slow"); reads++)
        assert_true(reads < 5000);
    assert_string_equal(label_of(USERS_CONTAINER), "toolbox");
}

TEST(containerd_without_kubernetes)
{
    put_file("/run" TASKS "/default/" ID "/config.json", "{'annotations': {'nerdctl/name': 'cache'}}");
    put_file("/run" TASKS "/default/redis/config.json", "{}");
    assert_string_equal(label_of("/system.slice/nerdctl-" ID ".scope"), "cache");
    assert_string_equal(label_of("/default/" ID), "cache");
    assert_string_equal(label_of("/default/redis"), "redis");
    assert_string_equal(label_of("/default/other"), "-");
    assert_string_equal(label_of("/../.."), "-"); /* A caller gives the paths of the samples that it adds. */
}

TEST(kubernetes_on_containerd)
{
    put_file("/run" TASKS "/k8s.io/" ID "/config.json",
             "{'annotations': {" CRI_POD ", 'io.kubernetes.cri.container-name': 'app'}}");
    put_file("/run/k3s" TASKS "/k8s.io/" OTHER_ID "/config.json", "{'annotations': {" CRI_POD "}}");
    const char *path = SYSTEMD_POD "/cri-containerd-" ID ".scope";
    assert_string_equal(label_of(path), "shop/cart-0/app");
    assert_string_equal(label_of(CGROUPFS_POD "/" ID), "shop/cart-0/app");
    assert_string_equal(label_of("/system.slice/" POD_SLICE ":cri-containerd:" ID), "shop/cart-0/app");
    assert_string_equal(label_of(CGROUPFS_POD "/" OTHER_ID), "shop/cart-0/POD");
    assert_true(means("app", path) && means("cart-0/app", path) && means("cart-0", path) && means("shop/*/app", path));
    assert_false(means("shop", path) || means("other/cart-0/app", path));
}

TEST(kubernetes_on_crio)
{
    put_file("/run/containers/storage/overlay-containers/" ID "/userdata/config.json",
             "{'annotations': " KUBELET_LABELS "}");
    assert_string_equal(label_of(SYSTEMD_POD "/crio-" ID ".scope"), "shop/cart-0/app");
    assert_string_equal(label_of(CGROUPFS_POD "/crio-" ID), "shop/cart-0/app");
    assert_false(means("app", SYSTEMD_POD "/crio-conmon-" ID ".scope"));
}

TEST(kubernetes_on_docker_or_on_anything_else)
{
    put_file(DOCKER_CONFIG, "{'Name': '/k8s_app_cart-0_shop_x_0', 'Config': {'Labels': " KUBELET_LABELS "}}");
    put_file("/var/log/containers/cart-0_shop_side-car-" OTHER_ID ".log", "");
    assert_string_equal(label_of(SYSTEMD_POD "/docker-" ID ".scope"), "shop/cart-0/app");
    assert_string_equal(label_of(CGROUPFS_POD "/" OTHER_ID), "shop/cart-0/side-car");
}

TEST(pods_under_both_drivers)
{
    assert_string_equal(label_of(SYSTEMD_POD), "pod" UID "?");
    put_file("/var/log/pods/shop_cart-0_" UID "/app/0.log", "");
    put_file("/var/log/pods/kube-system_etcd-a_0123456789abcdef0123456789abcdef/etcd/0.log", "");
    assert_string_equal(label_of(SYSTEMD_POD), "shop/cart-0");
    assert_string_equal(label_of(CGROUPFS_POD), "shop/cart-0");
    assert_string_equal(label_of("/kubepods/pod0123456789abcdef0123456789abcdef"), "kube-system/etcd-a");
    assert_true(means("cart-0", SYSTEMD_POD) && means(UID, SYSTEMD_POD) && means("shop/*", SYSTEMD_POD));
    assert_string_equal(label_of("/kubepods.slice/kubepods-burstable.slice"), "kubepods-burstable.slice");
}

TEST(bad_files_cost_only_the_name)
{
    SCOPED(free) char *long_name = xasprintf("{'Name': '/%0300d'}", 0);
    SCOPED(free) char *huge = xasprintf("{'Name': '/web'}%*s", 5 << 20, "");
    const char *texts[] = {"", "{'Name': '/we", "[1]", "{'Name': 7}", "{'Name': '/'}", long_name, huge};
    for (size_t i = 0; i < LENGTH_OF(texts); i++) {
        put_file(DOCKER_CONFIG, texts[i]);
        assert_string_equal(label_of("/docker/" ID), SHORT_ID "?");
    }
    SCOPED(free) char *path = sysroot_path(DOCKER_CONFIG);
    assert_true(unlink(path) == 0 && mkfifo(path, 0600) == 0);
    assert_string_equal(label_of("/docker/" ID), SHORT_ID "?");
}

TEST(a_name_cannot_drive_a_terminal)
{
    put_file(DOCKER_CONFIG, "{'Name': '/a\\u001b[2J\\n'}");
    assert_string_equal(label_of("/docker/" ID), "a\\x1b[2J\\x0a");
    assert_string_equal(label_of("/a\033.service"), "a\\x1b.service");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_TREE(paths_match_however_they_are_written),
        IN_TREE(a_glob_stops_at_a_slash),
        IN_TREE(units_are_named),
        IN_TREE(an_escaped_unit_matches_both_ways),
        IN_TREE(a_nested_managers_unit_is_not_the_machines),
        IN_TREE(docker_under_both_drivers),
        IN_TREE(docker_with_its_data_elsewhere),
        IN_TREE(podman_under_both_drivers),
        IN_TREE(rootless_podman_only_from_its_users_own_files),
        IN_TREE(a_users_cgroup_cannot_pass_for_one_of_the_machines),
        IN_TREE(a_user_whose_files_are_slow_is_put_off_and_others_are_not),
        IN_TREE(containerd_without_kubernetes),
        IN_TREE(kubernetes_on_containerd),
        IN_TREE(kubernetes_on_crio),
        IN_TREE(kubernetes_on_docker_or_on_anything_else),
        IN_TREE(pods_under_both_drivers),
        IN_TREE(bad_files_cost_only_the_name),
        IN_TREE(a_name_cannot_drive_a_terminal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
