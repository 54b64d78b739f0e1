/* What pmud and pmud-symbols say to each other, one packet at a time. They are built together.
 *
 * pmud sends a SymbolsRequest. pmud-symbols sends a Notice before it looks into a file, so that pmud knows which file
 * to blame if it never hears from it again, and ends with NOTICE_DONE. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SYMBOLS_SOCKET_FD 3

#define DEBUG_FOLDER "/usr/lib/debug"

#define UNWIND_MAX_STACK_BYTES 65528
#define UNWIND_MAX_MAPPINGS 2048
#define UNWIND_MAX_DEPTH 1000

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
    uint64_t start, end, offset;
    uint64_t file; /* 0 if there is none to look into. */
} UnwindMapping;

typedef enum {
    /* NOTICE_DONE carries a JSON object: "frames", innermost first, each [function, file, line]; "build_id"; "problem";
     * and for code without a name, the "address" in the file at which its function starts. */
    REQUEST_NAME,
    /* NOTICE_DONE carries an UnwoundStack. */
    REQUEST_UNWIND,
} SymbolsRequestType;

typedef struct {
    SymbolsRequestType type;
    uint64_t file;
    uint64_t version; /* Of a perf map. It changes with the file. */
    uint64_t place;   /* An offset into an ELF file, else an address. */

    /* Only REQUEST_UNWIND sends the rest, as far as it is used. */
    uint64_t registers[UNWIND_REGISTERS];
    uint64_t mapping_count, chain_length, stack_size;
    bool chain_is_cut; /* The kernel stopped at its limit of depth. */
    /* The UnwindMappings, by their start; the addresses that the kernel found by frame pointer; and a copy of the
     * stack, from the stack pointer up. */
    uint64_t words[(UNWIND_MAX_MAPPINGS * sizeof(UnwindMapping) + UNWIND_MAX_STACK_BYTES) / 8 + UNWIND_MAX_DEPTH];
} SymbolsRequest;

static inline const UnwindMapping *request_mappings(const SymbolsRequest *request)
{
    return (const UnwindMapping *)request->words;
}

static inline const uint64_t *request_chain(const SymbolsRequest *request)
{
    return (const uint64_t *)(request_mappings(request) + request->mapping_count);
}

static inline const uint8_t *request_stack(const SymbolsRequest *request)
{
    return (const uint8_t *)(request_chain(request) + request->chain_length);
}

typedef struct {
    uint32_t depth;
    uint32_t whole; /* 1 if it reaches the function with which its thread began. */
    /* Innermost first. Each lies within the instruction that was running or made the call. */
    uint64_t addresses[UNWIND_MAX_DEPTH];
} UnwoundStack;

typedef enum {
    NOTICE_USING,
    NOTICE_NEEDING,       /* pmud answers with a Handover. */
    NOTICE_NEEDING_DEBUG, /* It carries a path at which the file's debug information may be, and is answered alike. */
    NOTICE_DONE,
} NoticeType;

typedef struct {
    NoticeType type;
    uint64_t file;
    union {
        char text[65536];
        UnwoundStack stack;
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
