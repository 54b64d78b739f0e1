#include "client/profile/libraries.h"

#include "lib/text.h"

#define MAX_OWN_PACKAGES 1000

void own_code_done(OwnCode *own)
{
    strings_done(&own->packages);
}

static bool is_python(const ProfileFrame *frame)
{
    return frame->file && text_equal(frame->kind, "python");
}

/* The length of the path of the file's top-level package or module, or 0 if it is in no folder of libraries. */
static size_t package_length(const char *file)
{
    static const char *const folders[] = {"/site-packages/", "/dist-packages/", "/lib/python3.", "/lib64/python3."};
    for (size_t i = 0; i < LENGTH_OF(folders); i++) {
        const char *found = strstr(file, folders[i]);
        const char *slash = found ? strchr(found + strlen(folders[i]) - 1, '/') : NULL;
        if (slash)
            return strchrnul(slash + 1, '/') - file;
    }
    return 0;
}

/* Such as the script that pip makes for an entry point. */
static bool is_launcher(const char *file)
{
    const char *name = basename(file);
    return name - file >= 4 && text_after(name - 4, "bin/") && !strstr(name, ".py");
}

static const ProfileFrame *frame_at(const Profile *profile, const ProfileStack *stack, size_t level)
{
    const ProfileFrame *frame = level < stack->depth ? &profile->frames.items[stack->frames[level]] : NULL;
    return frame && is_python(frame) ? frame : NULL;
}

/* The frame with which the program began: its script, the module of -m, or what a launcher called. */
static const ProfileFrame *entry_frame(const Profile *profile, const ProfileStack *stack)
{
    const ProfileFrame *outermost = frame_at(profile, stack, 0), *second = frame_at(profile, stack, 1);
    if (!outermost)
        return NULL;
    if (text_equal(outermost->function, "_run_module_as_main"))
        return second && text_equal(second->function, "_run_code") ? frame_at(profile, stack, 2) : NULL;
    if (!text_equal(outermost->function, "<module>"))
        return NULL;
    bool calls_installed = second && strstr(second->file, "-packages/");
    return calls_installed && is_launcher(outermost->file) ? second : outermost;
}

static void learn_packages(const Profile *profile, OwnCode *own)
{
    ARRAY_FOREACH (stack, profile->stacks) {
        const ProfileFrame *entry = entry_frame(profile, stack);
        size_t length = entry ? package_length(entry->file) : 0;
        if (length > 0 && own->packages.count < MAX_OWN_PACKAGES)
            strings_take_unique(&own->packages, xstrndup(entry->file, length));
    }
}

static bool is_own_file(const ProfileFrame *frame, const OwnCode *own)
{
    if (!is_python(frame) || frame->file[0] == '<' || text_after(frame->module ?: "", "pmud._"))
        return false;
    SCOPED(free) char *package = xstrndup(frame->file, package_length(frame->file));
    return !*package || strings_contain(&own->packages, package);
}

/* Code without a file is the program's if it was typed in, and otherwise made by the likes of dataclasses. Returns the
 * name that stands for the file of typed code in this stack, or NULL. */
static const char *typed_file(const Profile *profile, const ProfileStack *stack, const OwnCode *own)
{
    const ProfileFrame *outermost = frame_at(profile, stack, 0), *second = frame_at(profile, stack, 1);
    if (second && text_after(second->module ?: "", "multiprocessing.")) /* It starts its workers with -c. */
        return NULL;
    if (outermost && outermost->file[0] == '<' && !text_after(outermost->file, "<frozen "))
        return outermost->file;
    return own->found ? NULL : "<string>";
}

/* Returns whether the stack has frames of the program's own. */
static bool fold_stack(const Profile *profile, ProfileStack *stack, const bool *own_frames, const OwnCode *own)
{
    const char *typed = typed_file(profile, stack, own);
    size_t *frames = (size_t *)stack->frames, kept = 0;
    for (size_t level = 0; level < stack->depth; level++) {
        const ProfileFrame *frame = frame_at(profile, stack, level);
        if (frame && (own_frames[frames[level]] || text_equal(frame->file, typed)))
            frames[kept++] = frames[level];
    }
    stack->depth = kept ?: stack->depth;
    return kept > 0;
}

void libraries_fold(Profile *profile, OwnCode *own)
{
    learn_packages(profile, own);
    SCOPED(free) bool *own_frames = xcalloc(profile->frames.count + 1, sizeof(bool));
    for (size_t i = 0; i < profile->frames.count; i++) {
        own_frames[i] = is_own_file(&profile->frames.items[i], own);
        own->found |= own_frames[i];
    }
    SCOPED(free) bool *own_stacks = xcalloc(profile->stacks.count + 1, sizeof(bool));
    bool any = own->found;
    for (size_t i = 0; i < profile->stacks.count; i++) {
        own_stacks[i] = fold_stack(profile, &profile->stacks.items[i], own_frames, own);
        any |= own_stacks[i];
    }

    size_t kept = 0;
    ARRAY_FOREACH (sample, profile->samples) {
        bool python = frame_at(profile, &profile->stacks.items[sample->stack], 0);
        bool idle = any && python && sample->category == CATEGORY_WAITING && !own_stacks[sample->stack];
        if (!idle)
            profile->samples.items[kept++] = *sample;
    }
    profile->samples.count = kept;
}
