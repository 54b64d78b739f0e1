#include "host/block.h"

#include <ctype.h>
#include <linux/major.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "host/sysroot.h"
#include "lib/file.h"
#include "lib/text.h"

#define MAX_STACK_DEPTH 16

bool block_number_parse(const char *text, dev_t *ret)
{
    char *colon;
    unsigned long major_number = strtoul(text, &colon, 10);
    if (!isdigit((unsigned char)*text) || *colon != ':' || !isdigit((unsigned char)colon[1]))
        return false;
    *ret = makedev(major_number, strtoul(colon + 1, NULL, 10));
    return true;
}

static char *read_attribute(const char *folder, const char *name)
{
    SCOPED(free) char *path = xasprintf("%s/%s", folder, name);
    char *text = NULL;
    file_read(AT_FDCWD, path, &text);
    return text;
}

static bool is_partition(const char *folder)
{
    SCOPED(free) char *number = read_attribute(folder, "partition");
    return number != NULL;
}

static BlockDevice read_device(dev_t number, int depth);

static void add_lower(BlockDevice *device, const char *folder, int depth)
{
    SCOPED(free) char *text = read_attribute(folder, is_partition(folder) ? "../dev" : "dev");
    dev_t number;
    if (!text || !block_number_parse(text, &number) || depth == MAX_STACK_DEPTH)
        return;
    SCOPED(block_device_done) BlockDevice lower = read_device(number, depth + 1);
    if (lower.kind != BLOCK_VIRTUAL)
        ARRAY_PUSH(device->lowers, number);
}

/* sysfs does not show a device-mapper table, but LVM builds its mirrors from hidden volumes, never from disks. */
static bool may_mirror(const char *folder, const Strings *slaves)
{
    SCOPED(free) char *level = read_attribute(folder, "md/level");
    if (level)
        return !text_equal(level, "raid0") && !text_equal(level, "linear");
    ARRAY_FOREACH (name, *slaves)
        if (text_after(*name, "dm-"))
            return true;
    SCOPED(free) char *uuid = read_attribute(folder, "dm/uuid");
    return !uuid || !text_after(uuid, "LVM-");
}

static BlockDevice read_device(dev_t number, int depth)
{
    BlockDevice device = {.kind = BLOCK_VIRTUAL};
    SCOPED(free) char *folder = sysroot_path("/sys/dev/block/%u:%u", major(number), minor(number));
    struct stat status;
    if (stat(folder, &status) == 0)
        device.instance = status.st_ino;
    char link[512] = "";
    bool is_zram = readlink(folder, link, sizeof(link) - 1) > 0 && strstr(link, "/zram");
    snprintf(device.name, sizeof(device.name), "%.31s", strrchr(link, '/') ? strrchr(link, '/') + 1 : link);
    if (is_zram || major(number) == LOOP_MAJOR || major(number) == RAMDISK_MAJOR)
        return device;

    SCOPED(free) char *slaves_folder = xasprintf("%s/slaves", folder);
    SCOPED(strings_done) Strings slaves = {0};
    directory_list(slaves_folder, &slaves);
    ARRAY_FOREACH (name, slaves) {
        SCOPED(free) char *slave = xasprintf("%s/%s", slaves_folder, *name);
        add_lower(&device, slave, depth);
    }
    bool partition = is_partition(folder);
    if (partition)
        add_lower(&device, folder, depth);

    if (device.lowers.count > 0) {
        device.kind = BLOCK_STACKED;
        device.mirrors = device.lowers.count > 1 && may_mirror(folder, &slaves);
    } else if (slaves.count == 0 && !partition && !strstr(link, "/dm-")) {
        device.kind = BLOCK_DISK;
        if (strstr(link, "/nvme-subsystem/"))
            ARRAY_PUSH(device.lowers, BLOCK_HIDDEN_PATHS);
    }
    return device;
}

BlockDevice block_device_read(dev_t number)
{
    return read_device(number, 0);
}

void block_device_done(BlockDevice *device)
{
    free(device->lowers.items);
}

void block_list_disks(Strings *names)
{
    SCOPED(strings_done) Strings all = {0};
    sysroot_list(&all, "/sys/block");
    ARRAY_FOREACH (name, all) {
        SCOPED(free) char *text = sysroot_read("/sys/block/%s/dev", *name);
        dev_t number;
        if (!text || !block_number_parse(text, &number) || sysroot_read_number(1, "/sys/block/%s/size", *name) == 0)
            continue;
        SCOPED(block_device_done) BlockDevice device = block_device_read(number);
        if (device.kind == BLOCK_DISK && device.instance != 0)
            strings_add(names, *name);
    }
}
