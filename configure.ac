AC_INIT([pmud], [0.2.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_SED
PKG_PROG_PKG_CONFIG
AM_CONDITIONAL([CROSS_COMPILING], [test "$cross_compiling" = yes])

PKG_CHECK_MODULES([JANSSON], [jansson >= 2.12])
PKG_CHECK_MODULES([CURSES], [ncursesw >= 6])
PKG_CHECK_MODULES([STORE], [sqlite3 >= 3.35 libzstd])
PKG_CHECK_MODULES([ZLIB], [zlib])
PKG_CHECK_MODULES([DAEMON], [libevent_core libevent_extra libsystemd inih])
AC_CHECK_DECLS([ini_max_line], [], [], [[#include <ini.h>]])
AC_CHECK_LIB([pfm], [pfm_initialize], [:], [AC_MSG_ERROR([libpfm4 is missing (Debian: libpfm4-dev)])])

AC_ARG_WITH([bpf], [AS_HELP_STRING([--without-bpf], [count cgroups with perf events only])], [], [with_bpf=check])
AC_ARG_VAR([CLANG], [compiler for the BPF program])
have_bpf=no
AS_IF([test "$with_bpf" != no], [
    AC_CHECK_PROGS([CLANG], [clang])
    PKG_CHECK_MODULES([BPF], [libbpf >= 1.0], [test -n "$CLANG" && have_bpf=yes], [:])
])
AS_CASE([$have_bpf/$with_bpf],
    [yes/*], [AC_DEFINE([HAVE_BPF], [1], [Define to build the BPF backend.])],
    [no/yes], [AC_MSG_ERROR([the BPF backend needs clang and libbpf (Debian: clang libbpf-dev)])],
    [BPF_CFLAGS= BPF_LIBS=])
AM_CONDITIONAL([HAVE_BPF], [test "$have_bpf" = yes])

AC_ARG_WITH([dygraphs], [AS_HELP_STRING([--with-dygraphs=FILE], [the dygraph.min.js that 'export html' embeds])],
    [], [with_dygraphs=check])
debian_dygraphs=/usr/share/javascript/dygraphs/dygraph.min.js
AS_CASE([$with_dygraphs], [no], [DYGRAPHS=], [yes|check], [DYGRAPHS=$debian_dygraphs], [DYGRAPHS=$with_dygraphs])
AS_IF([test -f "$DYGRAPHS"], [
    dygraphs_folder=$(dirname "$DYGRAPHS")
    for DYGRAPHS_LICENCE in "$dygraphs_folder/LICENSE.txt" "$dygraphs_folder/../LICENSE.txt" \
        /usr/share/doc/libjs-dygraphs/copyright ""; do
        test -f "$DYGRAPHS_LICENCE" && break
    done
], [test "$with_dygraphs" = check || test "$with_dygraphs" = no], [DYGRAPHS=],
    [AC_MSG_ERROR([there is no $DYGRAPHS (Debian: libjs-dygraphs)])])
AC_SUBST([DYGRAPHS])
AC_SUBST([DYGRAPHS_LICENCE])

AC_ARG_WITH([libdw], [AS_HELP_STRING([--without-libdw], [name only kernel and JIT frames in profiles])], [],
    [with_libdw=check])
have_libdw=no
AS_IF([test "$with_libdw" != no], [PKG_CHECK_MODULES([DW], [libdw libelf], [have_libdw=yes], [:])])
AS_CASE([$have_libdw/$with_libdw],
    [no/yes], [AC_MSG_ERROR([libdw is missing (Debian: libdw-dev)])],
    [no/*], [DW_CFLAGS= DW_LIBS=])
AS_IF([test "$have_libdw" = yes], [
    AC_CHECK_LIB([iberty], [rust_demangle], [:], [AC_MSG_ERROR([libiberty is missing (Debian: libiberty-dev)])])
    AC_DEFINE([HAVE_LIBDW], [1], [Define if pmud-symbols can read binaries.])
])
AM_CONDITIONAL([HAVE_LIBDW], [test "$have_libdw" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_ARG_VAR([PYTHON], [Python 3 with pytest, for the tests])
AC_PATH_PROG([PYTHON], [python3], [python3], [/usr/bin$PATH_SEPARATOR$PATH])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
AC_MSG_NOTICE([BPF backend: $have_bpf])
AC_MSG_NOTICE([HTML report: ${DYGRAPHS:-no, for want of dygraphs (Debian: libjs-dygraphs)}])
AC_MSG_NOTICE([Symbols through libdw: $have_libdw])
