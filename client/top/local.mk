pmuctl_LDADD += $(CURSES_LIBS)
pmuctl_SOURCES += \
	client/top/charts.c client/top/charts.h \
	client/top/draw.c client/top/draw.h \
	client/top/draw_machine.c \
	client/top/draw_table.c \
	client/top/draw_text.c \
	client/top/draw_vitals.c \
	client/top/keys.c client/top/keys.h \
	client/top/measures.c client/top/measures.h \
	client/top/notes.c client/top/notes.h \
	client/top/origin.c client/top/origin.h \
	client/top/outline.c client/top/outline.h \
	client/top/own_use.c client/top/own_use.h \
	client/top/process_details.c client/top/process_details.h \
	client/top/screen.c client/top/screen.h \
	client/top/state.c client/top/state.h \
	client/top/wait_page.c client/top/wait_page.h \
	client/top/tabs.c client/top/tabs.h \
	client/top/fetcher.c client/top/fetcher.h \
	client/top/track.c client/top/track.h \
	client/top/navigate.c client/top/navigate.h
