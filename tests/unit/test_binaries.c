/* The files that name code, where the profiled user has put something else. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <signal.h>
#include <sys/wait.h>

#include "lib/file.h"
#include "profile/debug_file.h"
#include "symbols/table.h"

#define TEST(name) static void name(void **state __attribute__((unused)))
#define USER 64030

static pid_t child;
static char folder[32], *path, *other, *map_path;

static int start_child(void **state __attribute__((unused)))
{
    int ends[2];
    if (!mkdtemp(strcpy(folder, "/tmp/pmud-test-XXXXXX")) || pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    child = fork();
    if (child == 0 && (geteuid() != 0 || setresuid(USER, USER, USER) == 0))
        execlp("sleep", "sleep", "600", NULL);
    if (child == 0)
        _exit(1);
    close(ends[1]);
    int r = read(ends[0], &(char){0}, 1);
    close(ends[0]);
    path = xasprintf("%s/file", folder);
    map_path = xasprintf("/tmp/perf-%d.map", child);
    other = xasprintf("%s/other", folder);
    return child < 0 ? -1 : r;
}

static int end_child(void **state __attribute__((unused)))
{
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    unlink(path);
    unlink(other);
    unlink(map_path);
    free(map_path);
    free(path);
    free(other);
    return rmdir(folder);
}

static void make(const char *name, mode_t mode, uid_t owner)
{
    if (geteuid() != 0) {
        print_message("only root can make a file for another user\n");
        skip();
    }
    unlink(name);
    assert_true(mknod(name, mode, 0) == 0 && chmod(name, mode & ALLPERMS) == 0 && chown(name, owner, owner) == 0);
}

/* The process had mapped a file of this path and inode number, and has unmapped it. */
static bool mapped_opens(bool same_device)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    Binaries binaries = {0};
    MappedFile file = {.end = 4096, .device = status.st_dev + !same_device, .inode = status.st_ino, .path = path};
    SCOPED(binary_unref) Binary *binary = binaries_find(&binaries, child, &file);
    binaries_done(&binaries);
    return binary->fd >= 0;
}

TEST(a_mapped_file_cannot_be_swapped_for_a_secret_a_pipe_or_a_link)
{
    make(path, S_IFREG | 0600, 0);
    assert_true(mapped_opens(/* same_device */ true));
    assert_false(mapped_opens(/* same_device */ false));
    make(path, S_IFREG | 0644, 0);
    assert_true(mapped_opens(/* same_device */ false));
    make(path, S_IFREG | 0600, USER);
    assert_true(mapped_opens(/* same_device */ false));

    assert_true(rename(path, other) == 0 && symlink(other, path) == 0);
    assert_false(mapped_opens(/* same_device */ true));
    make(path, S_IFIFO | 0644, USER);
    assert_false(mapped_opens(/* same_device */ true));
}

static bool perf_map_opens(void)
{
    SCOPED(binary_unref) Binary *binary = binary_for_generated_code(child);
    perf_map_version_now(binary->perf_map);
    SCOPED(close) int fd = binary_open(binary);
    return fd >= 0;
}

TEST(a_perf_map_must_be_a_plain_file_of_its_user_or_a_public_one_of_roots)
{
    make(map_path, S_IFREG | 0600, USER);
    assert_true(perf_map_opens());
    assert_true(rename(map_path, other) == 0 && symlink(other, map_path) == 0);
    assert_false(perf_map_opens());
    make(map_path, S_IFREG | 0644, USER + 1);
    assert_false(perf_map_opens());
    make(map_path, S_IFIFO | 0644, USER);
    assert_false(perf_map_opens());
    make(map_path, S_IFREG | 0600, 0);
    assert_false(perf_map_opens());
    make(map_path, S_IFREG | 0644, 0);
    assert_true(perf_map_opens());
}

static bool debug_file_opens(const char *binary_path, const char *wanted)
{
    SCOPED(close) int own = open(folder, O_PATH | O_CLOEXEC);
    Binary binary = {.path = (char *)binary_path, .folder = own, .debug_folder = own, .user = USER, .group = USER};
    SCOPED(close) int fd = debug_file_open(&binary, wanted);
    return fd >= 0;
}

TEST(a_debug_file_must_lie_with_its_binary_and_be_its_users_to_read)
{
    make(other, S_IFREG | 0600, USER);
    assert_false(debug_file_opens(path, other)); /* The folder is root's. */
    assert_int_equal(chown(folder, USER, USER), 0);
    assert_true(debug_file_opens(path, other));
    assert_false(debug_file_opens("/usr/bin/true", other));
    assert_true(debug_file_opens("/usr/bin/true", DEBUG_FOLDER "/other"));
    SCOPED(free) char *climbing = xasprintf(DEBUG_FOLDER "/../../..%s", other);
    assert_false(debug_file_opens("/usr/bin/true", climbing));

    assert_int_equal(symlink(other, path), 0);
    assert_true(debug_file_opens(path, path));
    make(other, S_IFREG | 0600, 0);
    assert_false(debug_file_opens(path, other) || debug_file_opens(path, path));
    make(other, S_IFIFO | 0644, USER);
    assert_false(debug_file_opens(path, other));
    assert_true(unlink(other) == 0 && symlink(path, other) == 0);
    assert_false(debug_file_opens(path, path));
}

static void assert_names(SymbolTable *table, ReadPosition *position, const char *text, const char *first,
                         const char *second)
{
    assert_int_equal(file_replace(path, text), 0);
    SCOPED(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    table_update_from_perf_map(table, fd, position);
    assert_string_equal(table_find(table, 0x10) ?: "-", first);
    assert_string_equal(table_find(table, 0x20) ?: "-", second);
}

TEST(a_perf_map_may_grow_shrink_or_change)
{
    SymbolTable table = {0};
    ReadPosition position = {0};
    assert_names(&table, &position, "10 8 a\n20 8 hal", "a", "-");
    assert_names(&table, &position, "10 8 a\n20 8 half\n", "a", "half");
    assert_names(&table, &position, "10 8 b\n20 8 half\n", "b", "half");
    assert_names(&table, &position, "10 8 b\n20 8 half\n18 10 over\n", "b", "over");
    assert_names(&table, &position, "20 8 c\n", "-", "c");
    table_done(&table);
}

TEST(a_huge_perf_map_is_read_only_so_far)
{
    assert_int_equal(file_replace(path, "10 8 first\n"), 0);
    SCOPED(close) int fd = open(path, O_RDWR | O_CLOEXEC);
    int64_t limit = 256 << 20;
    assert_int_equal(pwrite(fd, "20 8 beyond\n", 12, limit), 12);
    assert_int_equal(ftruncate(fd, 64 * limit), 0);

    SymbolTable table = {0};
    table_update_from_perf_map(&table, fd, &(ReadPosition){0});
    assert_string_equal(table_find(&table, 0x10), "first");
    table_update_from_perf_map(&table, fd, &(ReadPosition){.offset = limit});
    assert_null(table_find(&table, 0x20));
    table_done(&table);
}

#define WITH_CHILD(test) cmocka_unit_test_setup_teardown(test, start_child, end_child)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_CHILD(a_mapped_file_cannot_be_swapped_for_a_secret_a_pipe_or_a_link),
        WITH_CHILD(a_perf_map_must_be_a_plain_file_of_its_user_or_a_public_one_of_roots),
        WITH_CHILD(a_debug_file_must_lie_with_its_binary_and_be_its_users_to_read),
        WITH_CHILD(a_perf_map_may_grow_shrink_or_change),
        WITH_CHILD(a_huge_perf_map_is_read_only_so_far),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
