/* What pmud and pmud-symbols say to each other, one packet at a time. They are built together.
 *
 * pmud sends a SymbolsRequest. pmud-symbols sends a Notice before it looks into a file, so that pmud knows which file
 * to blame if it never hears from it again, and ends with NOTICE_DONE. */
#pragma once

#include <stdint.h>

#define SYMBOLS_SOCKET_FD 3

#define UNWIND_STACK_BYTES 16384
#define UNWIND_MAX_MAPPINGS 2048
#define UNWIND_MAX_DEPTH 256

/* The registers of a sample, as perf_event_attr.sample_regs_user selects them. */
#if defined(__x86_64__)
#define UNWIND_REGISTER_MASK UINT64_C(0xff01ff)
#define UNWIND_REGISTERS 17
#define UNWIND_PC 8
#elif defined(__aarch64__)
#define UNWIND_REGISTER_MASK UINT64_C(0x1ffffffff)
#define UNWIND_REGISTERS 33
#define UNWIND_PC 32
#else
#define UNWIND_REGISTER_MASK 0
#define UNWIND_REGISTERS 1
#define UNWIND_PC 0
#endif

typedef struct {
    uint64_t registers[UNWIND_REGISTERS];
    uint64_t stack_size;
    uint8_t stack[UNWIND_STACK_BYTES]; /* From the stack pointer up. */
} UserState;

typedef struct {
    uint64_t start, end, offset;
    uint64_t file; /* 0 if there is none to look into. */
} UnwindMapping;

typedef enum {
    /* NOTICE_DONE carries a JSON object: "frames", innermost first, each [function, file, line]; "build_id"; and
     * "problem". */
    REQUEST_NAME,
    /* NOTICE_DONE carries addresses, innermost first. Each lies within the instruction that was running or made the
     * call. */
    REQUEST_UNWIND,
} SymbolsRequestType;

typedef struct {
    SymbolsRequestType type;
    uint64_t file;
    uint64_t place; /* An offset into an ELF file, else an address. */

    /* Only REQUEST_UNWIND sends the rest, up to its last mapping. */
    UserState state;
    uint64_t mapping_count;
    UnwindMapping mappings[UNWIND_MAX_MAPPINGS];
} SymbolsRequest;

typedef enum {
    NOTICE_USING,
    NOTICE_NEEDING, /* pmud answers with a Handover. */
    NOTICE_DONE,
} NoticeType;

typedef struct {
    NoticeType type;
    uint64_t file;
    union {
        char json[65536];
        uint64_t addresses[UNWIND_MAX_DEPTH];
    };
} Notice;

typedef enum {
    FILE_ELF,
    FILE_KALLSYMS,
    FILE_PERF_MAP,
} FileKind;

/* It carries a descriptor, unless the file cannot be opened. */
typedef struct {
    FileKind kind;
    char path[4096];
} Handover;
