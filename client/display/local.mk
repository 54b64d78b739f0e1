pmuctl_SOURCES += \
	client/display/captions.c client/display/captions.h \
	client/display/column_facts.c client/display/column_facts.h \
	client/display/glyphs.c client/display/glyphs.h \
	client/display/grid.c client/display/grid.h \
	client/display/headings.c client/display/headings.h \
	client/display/json.h \
	client/display/listing.c client/display/listing.h \
	client/display/local_time.c client/display/local_time.h \
	client/display/quantity.c client/display/quantity.h \
	client/display/session_text.c client/display/session_text.h \
	client/display/table.c client/display/table.h \
	client/display/task_name.c client/display/task_name.h \
	client/display/terminal.c client/display/terminal.h
