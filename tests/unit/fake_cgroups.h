/* A cgroup tree of plain files below a sysroot, and a clock that stands still, for cmocka tests. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <poll.h>

#define TEST(name) static void name(void **state __attribute__((unused)))
#define WITH_TREE(name) cmocka_unit_test_setup_teardown(name, make_tree, remove_tree)

#define MOUNT "/sys/fs/cgroup"
#define V2_LINE "30 25 0:26 / " MOUNT " rw shared:9 - cgroup2 cgroup2 rw\n"

extern _Atomic int64_t fake_now_ns;

int make_tree(void **state);
int remove_tree(void **state);

/* Writes in place, as an open descriptor of the kernel's file would see it. */
void put(const char *directory, const char *name, const char *text);
void set_file(const char *cgroup, const char *name, const char *text);
void set_stall(const char *cgroup, int some_us);
int remove_below(const char *directory);
