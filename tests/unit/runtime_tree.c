#include "tests/unit/runtime_tree.h"

#include <ftw.h>

static char root[64];

int make_root(void **state __attribute__((unused)))
{
    strcpy(root, "/tmp/pmud-names-XXXXXX");
    sysroot_set(root);
    return mkdtemp(root) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status __attribute__((unused)),
                        int type __attribute__((unused)), struct FTW *walk __attribute__((unused)))
{
    return remove(path);
}

int remove_root(void **state __attribute__((unused)))
{
    return nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void put_verbatim(const char *name, const char *text)
{
    SCOPED(free) char *path = sysroot_path("%s", name);
    assert_int_equal(directory_create_for(path, 0755), 0);
    assert_int_equal(file_replace(path, text), 0);
}

void put_file(const char *name, const char *text)
{
    SCOPED(free) char *json = xstrdup(text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    put_verbatim(name, json);
}

const char *label_of(const char *path)
{
    static char label[1024];
    SCOPED(cgroup_names_done) CgroupNames names = cgroup_names_read(path);
    snprintf(label, sizeof(label), "%s%s", names.label ?: "-", names.pending ? "?" : "");
    return label;
}

bool means(const char *pattern, const char *path)
{
    SCOPED(cgroup_names_done) CgroupNames names = cgroup_names_read(path);
    cgroup_names_merge_former(&names);
    return cgroup_matches(pattern, path, names.label, &names.aliases);
}

void put_for(uid_t user, const char *name, const char *text)
{
    if (geteuid() != 0) {
        print_message("only root can make a file for another user\n");
        skip();
    }
    put_file("/etc/passwd",
             "root:x:0:0::/root:/bin/sh\nu:x:1234:1234::/home/u:/bin/sh\nv:x:1235:1235::/home/v:/bin/sh\n");
    put_file(name, text);
    SCOPED(free) char *file = sysroot_path("%s", name);
    assert_int_equal(chown(file, user, user), 0);
}
