pmuctl_SOURCES += \
	client/pyreader/account.c client/pyreader/account.h \
	client/pyreader/asyncio.c client/pyreader/asyncio.h \
	client/pyreader/batch.c client/pyreader/batch.h \
	client/pyreader/code.c client/pyreader/code.h \
	client/pyreader/exports.c client/pyreader/exports.h \
	client/pyreader/frames.c client/pyreader/frames.h \
	client/pyreader/layouts.c client/pyreader/layouts.h \
	client/pyreader/long_calls.c client/pyreader/long_calls.h \
	client/pyreader/objects.c client/pyreader/objects.h \
	client/pyreader/probe.c client/pyreader/probe.h \
	client/pyreader/process.c client/pyreader/process.h \
	client/pyreader/protocol.h \
	client/pyreader/reader.c client/pyreader/reader.h \
	client/pyreader/remote.c client/pyreader/remote.h \
	client/pyreader/runtime.c client/pyreader/runtime.h \
	client/pyreader/sampler.c client/pyreader/sampler.h \
	client/pyreader/thread_files.c client/pyreader/thread_files.h
