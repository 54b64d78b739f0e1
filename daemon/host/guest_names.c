#include "host/guest_names.h"

#include <ctype.h>
#include <sys/stat.h>

#include "host/runtime_file.h"
#include "host/sysroot.h"
#include "lib/text.h"

#define DIGITS "0123456789"

/* Returns whether some manager has a container of this name. */
static bool add_lxc_names(const char *name, RuntimeNames *names)
{
    static const struct {
        const char *folder;
        bool has_projects;
    } managers[] = {
        {"/var/lib/lxc", false},
        {"/var/lib/incus/containers", true},
        {"/var/lib/lxd/containers", true},
        {"/var/snap/lxd/common/lxd/containers", true},
    };
    for (size_t i = 0; i < LENGTH_OF(managers) && *name != '.' && !name_passes_for_another(name); i++) {
        /* Incus has links there, which may lead out of pmud's sight. */
        SCOPED(free) char *path = sysroot_path("%s/%s", managers[i].folder, name);
        struct stat status;
        if (lstat(path, &status) < 0)
            continue;
        /* A project's name may have underscores, and an instance's may not. */
        SCOPED(free) char *printable = text_printable(name);
        const char *separator = managers[i].has_projects ? strrchr(printable, '_') : NULL;
        if (separator)
            strings_add_unique(&names->names, "%.*s/%s", (int)(separator - printable), printable, separator + 1);
        strings_add(&names->names, printable);
        return true;
    }
    return false;
}

RuntimeNames lxc_names_find(const CgroupPart *part)
{
    RuntimeNames names = {0};
    bool found = add_lxc_names(part->name, &names);
    const char *dash = strrchr(part->name, '-');
    if (!found && dash && dash > part->name && dash[1] && !dash[1 + strspn(dash + 1, DIGITS)]) {
        SCOPED(free) char *without_number = xstrndup(part->name, dash - part->name);
        add_lxc_names(without_number, &names);
    }
    return names;
}

/* By letters and digits alone, since libvirt's releases differ in which dots and dashes they keep. */
static bool may_shorten_to(const char *name, const char *shortened)
{
    for (; *shortened; shortened++) {
        if (!isalnum((unsigned char)*shortened))
            continue;
        while (*name && !isalnum((unsigned char)*name))
            name++;
        if (*name != *shortened)
            return false;
        name++;
    }
    return true;
}

/* libvirt writes this file itself, and escapes any `<` in the texts that it holds. */
static bool is_status_of(const CgroupPart *part, const char *file_name)
{
    SCOPED(runtime_file_done)
    RuntimeFile file = runtime_file_at(&(FileOwner){0}, sysroot_path("/run/libvirt/%s/%s", part->driver, file_name));
    SCOPED(free) char *text = runtime_file_read(&file);
    SCOPED(free) char *attribute = xasprintf(" id='%s'", part->id);
    const char *element = text ? strstr(text, "<domain ") : NULL;
    return element && memmem(element, strcspn(element, ">"), attribute, strlen(attribute));
}

/* Each running domain has a status file, NAME.xml. */
RuntimeNames libvirt_names_find(const CgroupPart *part)
{
    RuntimeNames names = {0};
    SCOPED(strings_done) Strings files = {0};
    sysroot_list(&files, "/run/libvirt/%s", part->driver);
    SCOPED(free) char *without_name = xasprintf("%s-%s", part->driver, part->id);
    const char *shortened = text_equal(part->name, without_name) ? "" : part->name;
    ARRAY_FOREACH (file, files) {
        char *dot = strrchr(*file, '.');
        if (!text_equal(dot, ".xml") || !may_shorten_to(*file, shortened) || !is_status_of(part, *file))
            continue;
        *dot = '\0';
        strings_take_unique(&names.names, text_printable(name_passes_for_another(*file) ? part->text : *file));
        if (!name_passes_for_another(part->name))
            strings_take_unique(&names.shared, text_printable(part->name));
        break;
    }
    return names;
}

/* Nothing on disk pairs a SLUID with its job id. Each step's slurmstepd is alone in the child `slurm`, which is root's,
 * and calls itself "slurmstepd: [JOB.STEP]". */
RuntimeNames slurm_names_find(const char *path)
{
    RuntimeNames names = {0};
    SCOPED(strings_done) Strings children = {0};
    sysroot_list(&children, "/sys/fs/cgroup%s", path);
    for (size_t i = 0; i < children.count && names.names.count == 0; i++) {
        if (!text_after(children.items[i], "step_"))
            continue;
        int64_t pid = sysroot_read_number(0, "/sys/fs/cgroup%s/%s/slurm/cgroup.procs", path, children.items[i]);
        SCOPED(free) char *title = pid > 0 ? sysroot_read("/proc/%d/cmdline", (int)pid) : NULL;
        const char *job = title ? text_after(title, "slurmstepd: [") : NULL;
        int digits = job ? (int)strspn(job, DIGITS) : 0;
        if (digits == 0 || job[digits] != '.')
            continue;
        strings_add_unique(&names.names, "slurm/%.*s", digits, job);
        strings_add_unique(&names.names, "%.*s", digits, job);
    }
    return names;
}
