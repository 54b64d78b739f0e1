AM_CPPFLAGS = -D_GNU_SOURCE -include config.h -I$(srcdir) -I$(srcdir)/daemon \
	-DSYSCONFDIR='"$(sysconfdir)"' -DSBINDIR='"$(sbindir)"' -DSRCDIR='"$(srcdir)"' \
	$(JANSSON_CFLAGS) $(STORE_CFLAGS) $(DAEMON_CFLAGS) $(BPF_CFLAGS)
AM_CFLAGS = -std=gnu17 -pthread -fPIC -fno-semantic-interposition -Wall -Wextra -Wshadow -Wformat=2 \
	-Wmissing-prototypes -Wstrict-prototypes $(WERROR)
AM_LDFLAGS = -pthread -Wl,--as-needed
ARFLAGS = cr

# libcommon.a is lib/ and proto/. libdaemon.a is the daemon below its API, so that tests can link it
# and replace its seams. Each folder adds its own files in its local.mk.
noinst_LIBRARIES = libcommon.a libdaemon.a
libcommon_a_SOURCES =
libdaemon_a_SOURCES =
common_libs = libcommon.a $(JANSSON_LIBS) -lm
daemon_libs = libdaemon.a $(common_libs) $(STORE_LIBS) $(DAEMON_LIBS) $(BPF_LIBS) $(ZLIB_LIBS) -lpfm

sbin_PROGRAMS = pmud
pmud_SOURCES =
pmud_LDADD = $(daemon_libs)

bin_PROGRAMS = pmuctl
pmuctl_SOURCES =
pmuctl_LDADD = $(common_libs)

# Unit tests, and any other program that names no libraries of its own.
LDADD = $(daemon_libs)
check_PROGRAMS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = README.md CONTRIBUTING.md NEWS docs scripts setup.cfg .clang-format .clang-tidy

include lib/local.mk
include proto/local.mk
include daemon/local.mk
include daemon/model/local.mk
include daemon/host/local.mk
include daemon/events/local.mk
include daemon/metrics/local.mk
include daemon/watch/local.mk
include daemon/collect/local.mk
include daemon/collect/cgroup/local.mk
include daemon/collect/task/local.mk
include daemon/store/local.mk
include daemon/query/local.mk
include daemon/views/local.mk
include daemon/profile/local.mk
include daemon/session/local.mk
include daemon/api/local.mk
include client/local.mk
include sql/local.mk
include symbols/local.mk
include units/local.mk
include docs/man/local.mk
include tests/local.mk
include tests/sim/local.mk
include tests/fuzz/local.mk
include tests/guest/local.mk
include tests/fresh/local.mk
include tests/bench/local.mk
include tests/soak/local.mk
