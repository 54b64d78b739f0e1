pmuctl_SOURCES += \
	client/measure/change_limits.c client/measure/change_limits.h \
	client/measure/child.c client/measure/child.h \
	client/measure/comparison.c client/measure/comparison.h \
	client/measure/gate.c client/measure/gate.h \
	client/measure/headline.c client/measure/headline.h \
	client/measure/inference.c client/measure/inference.h \
	client/measure/input.c client/measure/input.h \
	client/measure/launcher.c client/measure/launcher.h \
	client/measure/measurements.c client/measure/measurements.h \
	client/measure/orphans.c client/measure/orphans.h \
	client/measure/phase_folder.c client/measure/phase_folder.h \
	client/measure/rounds.c client/measure/rounds.h \
	client/measure/run_options.c client/measure/run_options.h \
	client/measure/runner.c client/measure/runner.h \
	client/measure/samples.c client/measure/samples.h \
	client/measure/side.c client/measure/side.h \
	client/measure/statistics.c client/measure/statistics.h \
	client/measure/summary.c client/measure/summary.h \
	client/measure/verdict.c client/measure/verdict.h

check_PROGRAMS += tests/unit/test_inference
tests_unit_test_inference_SOURCES = tests/unit/test_inference.c client/measure/inference.c client/measure/statistics.c
