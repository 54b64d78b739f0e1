/* A made-up session with all that frames can hold, and checks of what a store gives back. The files in tests/stores
 * were made from it, so the frames that a seed gives must never change. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "collect/builder.h"
#include "store/store.h"
#include "tests/tools/made_time.h"

#define START_NS (INT64_C(1772323200) * NS_PER_S) /* 2026-03-01T00:00:00Z */

#define assert_ok(call)                                                                                                \
    do {                                                                                                               \
        Error error = {0};                                                                                             \
        if ((call) < 0)                                                                                                \
            fail_msg("%s: %s", #call, error.message);                                                                  \
    } while (0)

typedef ARRAY(Frame *) Frames;

void frames_done(Frames *frames);
DEFINE_SCOPED_VALUE(Frames, frames_done)

typedef struct {
    uint64_t random;
    Layout *layout;
    FrameBuilder *builder;
    ARRAY(uint32_t) cgroups;
    unsigned named;
    const char *phase;
    uint32_t repeat;
} Recording;

Recording recording_new(uint64_t seed, int64_t interval_ns);
void recording_done(Recording *recording);
DEFINE_SCOPED_VALUE(Recording, recording_done)
/* They stay for as long as the recording. */
void add_idle_cgroups(Recording *recording, int count);
/* Lets about an interval pass, and gives its frame. */
Frame *recording_next(Recording *recording);

/* Adds a running session. */
int64_t start_session(Store *store, const char *name, bool standing);
void stop_session(Store *store, const char *name);
/* Adds frames, with a commit after every few. `kept` may be NULL. */
void record(Store *store, int64_t session, Recording *recording, size_t count, Frames *kept);

/* Copies of what a scan visits. */
Frames scan_frames(Store *store, Scan scan);
/* Visitors, whose contexts are Frames and an int64_t. */
int keep_frame(void *context, const Frame *frame);
int count_intervals(void *context, const Frame *frame);
Scan whole_session(int64_t session);

/* Labels are not compared, as a store keeps only a target's last in each chunk. */
void assert_same_frame(const Frame *actual, const Frame *expected);
void assert_same_frames(const Frames *actual, Frame *const *expected, size_t count);
/* Whether the frames and rollups of `actual` say, each, just what their share of `expected` says. */
void assert_rolled_up(const Frames *actual, Frame *const *expected, size_t count);

/* A folder of its own for each test, and the clock at START_NS. The state is the path of a store in it. */
int store_setup(void **state);
int store_teardown(void **state);
#define store_test(test) cmocka_unit_test_setup_teardown(test, store_setup, store_teardown)

Store *open_store(const char *path, StoreMode mode, Retention retention);
/* The first value that a statement gives on a connection of its own. */
int64_t ask(const char *path, const char *sql);
void assert_intact(const char *path);
/* Those of all tables but `state` and `sessions`. */
int64_t count_data_rows(const char *path);
/* Of a table or an index, in a store that is closed. */
void zero_root_page(const char *path, const char *table);
void copy_file(const char *from, const char *to);
int64_t status_number(Store *store, const char *name);
