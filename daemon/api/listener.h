/* What the socket's listener and that of /metrics have in common. */
#pragma once

#include <event2/listener.h>

/* With no descriptor left a listener stays readable, and libevent would spin. This has it pause instead. */
void listener_pause_on_errors(struct evconnlistener *listener);
/* libevent accepts until the backlog is empty, which under a flood it never is. Call this after each connection, so
 * that the watchdog, signals and other connections are handled before the next. */
void listener_yield(struct evconnlistener *listener);
