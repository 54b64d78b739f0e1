libdaemon_a_SOURCES += \
	daemon/watch/counts.c daemon/watch/counts.h \
	daemon/watch/hook.h daemon/watch/hook_shared.h \
	daemon/watch/name_worker.c daemon/watch/name_worker.h \
	daemon/watch/notify.c daemon/watch/notify.h \
	daemon/watch/process_rows.c daemon/watch/process_rows.h \
	daemon/watch/renames.c daemon/watch/renames.h \
	daemon/watch/tree.c daemon/watch/tree.h \
	daemon/watch/wait_rows.c daemon/watch/wait_rows.h \
	daemon/watch/watcher.c daemon/watch/watcher.h

bpf_sources = daemon/watch/hook.bpf.c daemon/watch/hook_history.bpf.h daemon/watch/hook_kernel.bpf.h \
	daemon/watch/hook_state.bpf.h daemon/watch/hook_table.bpf.h daemon/watch/hook_wait.bpf.h
EXTRA_DIST += $(bpf_sources)

if HAVE_BPF
libdaemon_a_SOURCES += daemon/watch/btf.c daemon/watch/btf.h daemon/watch/hook.c \
	daemon/watch/kernel_offsets.c daemon/watch/kernel_offsets.h

bpf_object = daemon/watch/hook.bpf.o
CLEANFILES += $(bpf_object)

# The object is the same for every 64-bit machine of one byte order, so the build machine's headers serve a cross build.
$(bpf_object): $(bpf_sources) daemon/watch/hook_shared.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(CLANG) -target bpf -O2 -g -Wall -Wextra $(WERROR) $(BPF_CFLAGS) \
		-fdebug-prefix-map=$(srcdir)=. -fdebug-compilation-dir=. -idirafter /usr/include/$$(uname -m)-linux-gnu \
		-c $(srcdir)/daemon/watch/hook.bpf.c -o $@

# Through a variable, or automake would take this for a rule that replaces its own.
bpf_embedder = daemon/watch/hook.$(OBJEXT)
$(bpf_embedder): $(bpf_object)
else
libdaemon_a_SOURCES += daemon/watch/hook_absent.c
endif
