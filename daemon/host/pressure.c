#include "host/pressure.h"

#include <errno.h>
#include <unistd.h>

#include "host/sysroot.h"
#include "lib/text.h"

#define TOTAL_KEY " total="

static bool parse_total(const char *line, const char *end, uint64_t *ret)
{
    const char *key = memmem(line, end - line, TOTAL_KEY, strlen(TOTAL_KEY));
    if (!key)
        return false;
    const char *first = key + strlen(TOTAL_KEY), *digit = first;
    for (*ret = 0; *digit >= '0' && *digit <= '9'; digit++)
        if (__builtin_mul_overflow(*ret, 10, ret) || __builtin_add_overflow(*ret, *digit - '0', ret))
            return false;
    return digit > first;
}

int pressure_parse(const char *text, PressureTotals *ret)
{
    PressureTotals totals = {0};
    while (*text) {
        const char *end = strchrnul(text, '\n');
        if (text_after(text, "some "))
            totals.has_some = parse_total(text, end, &totals.some_us);
        else if (text_after(text, "full "))
            totals.has_full = parse_total(text, end, &totals.full_us);
        text = *end ? end + 1 : end;
    }
    if (!totals.has_some && !totals.has_full)
        return -EBADMSG;
    *ret = totals;
    return 0;
}

int pressure_read(int fd, PressureTotals *ret)
{
    char text[256];
    ssize_t length = pread(fd, text, sizeof(text) - 1, 0);
    if (length < 0)
        return -errno;
    text[length] = '\0';
    return pressure_parse(text, ret);
}

const char *pressure_why_absent(void)
{
    SCOPED(free) char *text = sysroot_read("/proc/pressure/cpu");
    return text ? NULL : "the kernel reports no pressure; boot with psi=1 on a kernel built with CONFIG_PSI";
}
