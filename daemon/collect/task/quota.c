#include "collect/task/quota.h"

#include "lib/clock.h"
#include "lib/text.h"

/* An account that has been idle for this long is as good as new. */
#define REFILL_NS (NEW_ROWS_AT_ONCE * NS_PER_S / NEW_ROWS_PER_S)
#define REFUSAL_MEMORY_NS NS_PER_HOUR

typedef struct {
    int64_t used_ns; /* The interval that `rows` is of. */
    size_t rows;
    double new_rows_left;
    int64_t refused_ns;
} RowAccount;

static uint64_t account_id(const Cgroup *cgroup)
{
    if (!text_after(cgroup->path, "/user.slice/"))
        return cgroup->id;
    while (cgroup->parent && !text_equal(cgroup->parent->path, "/user.slice"))
        cgroup = cgroup->parent;
    return cgroup->id;
}

static bool was_refused(const RowQuotas *quotas, const RowAccount *account)
{
    return account->refused_ns != 0 && quotas->now_ns - account->refused_ns < REFUSAL_MEMORY_NS;
}

void row_quotas_begin_interval(RowQuotas *quotas, int64_t now_ns)
{
    quotas->now_ns = now_ns;
    if (now_ns - quotas->tidied_ns < REFILL_NS)
        return;
    quotas->tidied_ns = now_ns;
    SCOPED(map_done) Map all = EXCHANGE(quotas->accounts, (Map){0});
    MAP_FOREACH (entry, &all) {
        RowAccount *account = entry->value;
        if (now_ns - account->used_ns < REFILL_NS || was_refused(quotas, account))
            map_put(&quotas->accounts, entry->key, account);
        else
            free(account);
    }
}

bool row_quotas_take(RowQuotas *quotas, const Cgroup *cgroup, size_t max_rows, bool is_new)
{
    uint64_t id = account_id(cgroup);
    RowAccount *account = map_get(&quotas->accounts, id);
    if (!account) {
        account =
            xmemdup(&(RowAccount){.used_ns = quotas->now_ns, .new_rows_left = NEW_ROWS_AT_ONCE}, sizeof(*account));
        map_put(&quotas->accounts, id, account);
    }
    if (account->used_ns != quotas->now_ns) {
        double earned = (double)(quotas->now_ns - account->used_ns) * NEW_ROWS_PER_S / NS_PER_S;
        account->new_rows_left = MIN(account->new_rows_left + earned, NEW_ROWS_AT_ONCE);
        account->used_ns = quotas->now_ns;
        account->rows = 0;
    }
    if (account->rows >= max_rows || (is_new && account->new_rows_left < 1)) {
        account->refused_ns = quotas->now_ns;
        return false;
    }
    account->rows++;
    account->new_rows_left -= is_new;
    return true;
}

bool row_quotas_refused(const RowQuotas *quotas, const Cgroup *cgroup)
{
    const RowAccount *account = map_get(&quotas->accounts, account_id(cgroup));
    return account && was_refused(quotas, account);
}

void row_quotas_done(RowQuotas *quotas)
{
    MAP_FOREACH (entry, &quotas->accounts)
        free(entry->value);
    map_done(&quotas->accounts);
}
