/* The page that says behind whom a cgroup waited for a CPU. */
#pragma once

#include "client/client.h"

/* All zero is no page. */
typedef struct {
    char *cgroup;
    int64_t since_ns, until_ns;
    bool read;
    Strings lines;
} WaitPage;

/* For the step that ends at this time, or the last seconds up to it if that is longer. */
WaitPage wait_page_prepare(const char *cgroup, int64_t until_ns, int64_t step_ns);
/* A failure is the page's text. */
void wait_page_read(WaitPage *page, Client *client, const char *session);
void wait_page_done(WaitPage *page);
