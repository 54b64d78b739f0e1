#include "events/libpfm.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <perfmon/pfmlib.h>

#include "host/sysroot.h"
#include "lib/log.h"
#include "lib/text.h"

/* libpfm4 asks the CPU what it is. These follow the host's key instead, which --cpuid may have replaced, and add
 * Emerald Rapids, whose core is that of Sapphire Rapids. */
static const struct {
    const char *cpuid, *model;
} models[] = {
    {"GenuineIntel-6-@(4F|56)?(-*)", "bdw_ep"},
    {"GenuineIntel-6-55-[0-4]", "skx"},
    {"GenuineIntel-6-55-*", "clx"},
    {"GenuineIntel-6-6[AC]?(-*)", "icx"},
    {"GenuineIntel-6-[8C]F?(-*)", "spr"},
    {"AuthenticAMD-23-[3-9A][0-9A-F]?(-*)", "amd64_fam17h_zen2"},
    {"AuthenticAMD-25-?([245])[0-9A-F]?(-*)", "amd64_fam19h_zen3"},
    {"AuthenticAMD-25-[167A][0-9A-F]?(-*)", "amd64_fam19h_zen4"},
};

/* libpfm4's own header for this brings a second copy of the kernel's perf_event.h. */
typedef struct {
    struct perf_event_attr *attr;
    char **fstr;
    size_t size;
    int idx, cpu, flags, pad0;
} PerfEncodeArgument;

/* The library promises no thread safety. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    void *library;
    bool failed;
    __typeof__(pfm_initialize) *initialize;
    __typeof__(pfm_terminate) *terminate;
    __typeof__(pfm_get_pmu_info) *get_pmu_info;
    __typeof__(pfm_get_event_next) *get_event_next;
    __typeof__(pfm_get_event_info) *get_event_info;
    __typeof__(pfm_get_event_attr_info) *get_event_attr_info;
    __typeof__(pfm_get_os_event_encoding) *get_os_event_encoding;
} pfm;

#define BIND(function) (pfm.function = dlsym(pfm.library, "pfm_" #function))

/* Linked in the usual way, its tables would be relocated at every start, and take 2 MB whether or not they are used. */
static bool start(void)
{
    ASSERT_LOCKED(&lock);
    if (pfm.library || pfm.failed)
        return !pfm.failed;
    pfm.library = dlopen("libpfm.so.4", RTLD_NOW);
    pfm.failed = !pfm.library || !BIND(initialize) || !BIND(terminate) || !BIND(get_pmu_info) ||
                 !BIND(get_event_next) || !BIND(get_event_info) || !BIND(get_event_attr_info) ||
                 !BIND(get_os_event_encoding) || pfm.initialize() != PFM_SUCCESS;
    if (pfm.failed)
        log_warning("libpfm4's event names cannot be used: %s; install libpfm4 and restart pmud",
                    dlerror() ?: "it does not start");
    return !pfm.failed;
}

void libpfm_unload(void)
{
    LOCK_SCOPE(&lock);
    if (!pfm.library || pfm.failed)
        return;
    pfm.terminate();
    dlclose(STEAL(pfm.library));
}

void libpfm_prepare(void)
{
    setenv("LIBPFM_ENCODE_INACTIVE", "1", /* overwrite */ true);
}

static bool core_model_info(pfm_pmu_t model, pfm_pmu_info_t *ret)
{
    *ret = (pfm_pmu_info_t){.size = sizeof(*ret)};
    return pfm.get_pmu_info(model, ret) == PFM_SUCCESS && ret->type == PFM_PMU_TYPE_CORE;
}

static bool find_model(const Host *host, pfm_pmu_info_t *ret)
{
    ASSERT_LOCKED(&lock);
    const char *wanted = NULL;
    for (size_t i = 0; !wanted && host->cpuid && i < LENGTH_OF(models); i++)
        if (fnmatch(models[i].cpuid, host->cpuid, FNM_EXTMATCH) == 0)
            wanted = models[i].model;
    /* On a hybrid CPU libpfm4 would use one type of core's codes for all types. */
    if (pmus_count_cores(&host->pmus) > 1)
        return false;

    bool found = false;
    for (pfm_pmu_t model = PFM_PMU_NONE; model < PFM_PMU_MAX; model++) {
        pfm_pmu_info_t info;
        if (!core_model_info(model, &info) ||
            !(wanted ? text_equal(info.name, wanted) : info.is_present && sysroot_is_real()))
            continue;
        /* libpfm4 also detects Intel's small architectural PMU. Prefer the model with the most events. */
        if (!found || info.nevents > ret->nevents)
            *ret = info;
        found = true;
    }
    return found;
}

/* `model` is NULL if the name has one. */
static bool encode(const char *model, const char *name, struct perf_event_attr *ret, pfm_pmu_t *ret_model)
{
    ASSERT_LOCKED(&lock);
    SCOPED(free) char *full = model ? xasprintf("%s::%s", model, name) : xstrdup(name);
    struct perf_event_attr attr = {0};
    PerfEncodeArgument argument = {.attr = &attr, .size = sizeof(argument)};
    pfm_event_info_t event = {.size = sizeof(event)};
    if (pfm.get_os_event_encoding(full, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &argument) != PFM_SUCCESS ||
        pfm.get_event_info(argument.idx, PFM_OS_NONE, &event) != PFM_SUCCESS)
        return false;
    /* By default libpfm4 also excludes guests and the hypervisor. Keep that only if the name has the modifier mg or mh.
     */
    bool names_side = fnmatch("*[:.]m[gh]?([=:.]*)", name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
    *ret = (struct perf_event_attr){.type = attr.type,
                                    .config = attr.config,
                                    .config1 = attr.config1,
                                    .exclude_user = attr.exclude_user,
                                    .exclude_kernel = attr.exclude_kernel,
                                    .exclude_host = names_side && attr.exclude_host,
                                    .exclude_guest = names_side && attr.exclude_guest};
    *ret_model = event.pmu;
    return true;
}

bool libpfm_find(const Host *host, const char *name, LibpfmEvent *ret)
{
    LOCK_SCOPE(&lock);
    if (!start())
        return false;
    pfm_pmu_info_t ours, its;
    pfm_pmu_t model = PFM_PMU_NONE;
    bool has_model = find_model(host, &ours);
    *ret = (LibpfmEvent){0};
    bool names_model = strstr(name, "::"), encoded = false;
    if (names_model || has_model)
        encoded = encode(names_model ? NULL : ours.name, name, &ret->attr, &model);
    if (!names_model && !encoded)
        encoded = encode("perf", name, &ret->attr, &model);
    if (!encoded)
        return false;
    if (model == PFM_PMU_PERF_EVENT)
        return true;
    /* Accept only core events: libpfm4 encodes uncore and RAPL events as core events if their PMU is missing. */
    if (!core_model_info(model, &its))
        return false;
    ret->attr.type = PERF_TYPE_RAW;
    if (!(has_model && model == ours.pmu) && !(its.is_present && sysroot_is_real()))
        snprintf(ret->other_cpu, sizeof(ret->other_cpu), "%s", its.desc);
    return true;
}

void libpfm_visit(const Host *host, void (*visit)(void *context, const char *name, const char *description),
                  void *context)
{
    LOCK_SCOPE(&lock);
    pfm_pmu_info_t model;
    if (!start() || !find_model(host, &model))
        return;
    for (int index = model.first_event; index >= 0; index = pfm.get_event_next(index)) {
        pfm_event_info_t event = {.size = sizeof(event)};
        if (pfm.get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
            continue;
        bool has_masks = false;
        for (int i = 0; i < event.nattrs; i++) {
            pfm_event_attr_info_t mask = {.size = sizeof(mask)};
            if (pfm.get_event_attr_info(index, i, PFM_OS_NONE, &mask) != PFM_SUCCESS || mask.type != PFM_ATTR_UMASK)
                continue;
            SCOPED(free) char *name = xasprintf("%s:%s", event.name, mask.name);
            visit(context, name, mask.desc);
            has_masks = true;
        }
        if (!has_masks)
            visit(context, event.name, event.desc);
    }
}
