/* A sysroot with runtimes' files, and what pmud calls cgroups by them. */
#pragma once

/* Cgroups' names for people. Users' files must neither stall nor mislead the search for them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <sys/stat.h>

#include "host/runtime_names.h"
#include "host/sysroot.h"
#include "lib/file.h"
#include "lib/text.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define SHORT_ID "0123456789ab"
#define ID SHORT_ID "cdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OTHER_ID "ffffffffffffcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define UID "3f1c2a9e-0b7d-4e6f-9a1b-000000000001"
#define POD_SLICE "kubepods-burstable-pod3f1c2a9e_0b7d_4e6f_9a1b_000000000001.slice"
#define SYSTEMD_POD "/kubepods.slice/kubepods-burstable.slice/" POD_SLICE
#define CGROUPFS_POD "/kubepods/burstable/pod" UID

#define DOCKER_CONFIG "/var/lib/docker/containers/" ID "/config.v2.json"
#define TASKS "/containerd/io.containerd.runtime.v2.task"
#define USERS_CGROUPS "/user.slice/user-1234.slice/user@1234.service/"

int make_root(void **state);
int remove_root(void **state);
#define IN_TREE(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

void put_verbatim(const char *name, const char *text);
/* Single quotes in the text become double ones. */
void put_file(const char *name, const char *text);
/* The same for a file of this user's. Users 1234 and 1235 have the homes /home/u and /home/v. */
void put_for(uid_t user, const char *name, const char *text);

/* "-" stands for no label, and a question mark follows one that is pending. */
const char *label_of(const char *path);
bool means(const char *pattern, const char *path);
