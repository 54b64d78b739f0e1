/* Walks a copy of the top of a stack by the call frame information of each mapping's file. Where the copy ends, it goes
 * on with what the kernel found by frame pointer, for as long as the functions keep one. */
#include <dwarf.h>
#include <string.h>

#include "symbols/cfi.h"

#define MAX_OPERANDS 16
#define CACHED_RULES 8192

/* DWARF's number for each register of a sample. */
#if defined(__x86_64__)
static const uint8_t dwarf_numbers[UNWIND_REGISTERS] = {0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15};
#define DWARF_NUMBER(index) dwarf_numbers[index]
#define DWARF_FP 6
#define DWARF_SP 7
#define FRAME_POINTER_IS_CFA_BASE true
#define ADDRESS_MASK UINT64_MAX
#elif defined(__aarch64__)
#define DWARF_NUMBER(index) (index)
#define DWARF_FP 29
#define DWARF_SP 31
#define FRAME_POINTER_IS_CFA_BASE false
#define ADDRESS_MASK ((UINT64_C(1) << 48) - 1) /* Above it, a return address may be signed. */
#else
#define DWARF_NUMBER(index) (index)
#define DWARF_FP 0
#define DWARF_SP 0
#define FRAME_POINTER_IS_CFA_BASE false
#define ADDRESS_MASK UINT64_MAX
#endif

typedef struct {
    uint64_t values[UNWIND_REGISTERS];
    uint64_t known; /* As bits. */
    uint64_t pc;
    bool interrupted; /* The pc is an instruction that was to run, not a return address. */
} Registers;

typedef struct {
    const SymbolsRequest *request;
    Image *(*find)(uint64_t file);
    uint64_t stack_start, first_frame_pointer;
    Registers now;
    uint64_t cfa;
} StackWalk;

typedef struct {
    uint64_t file, offset; /* File 0 is a free slot. */
    bool is_call;
    Dwarf_Frame *rules; /* NULL if the file has none there. */
} CachedRules;

/* Looking rules up takes most of a walk's time, and the same calls come in sample after sample. */
static CachedRules cache[CACHED_RULES];

static bool read_word(const StackWalk *walk, uint64_t address, uint64_t *ret)
{
    uint64_t offset = address - walk->stack_start, size = walk->request->stack_size;
    if (size < sizeof(*ret) || offset > size - sizeof(*ret))
        return false;
    memcpy(ret, request_stack(walk->request) + offset, sizeof(*ret));
    return true;
}

static bool read_register(const Registers *registers, uint64_t number, uint64_t addend, uint64_t *ret)
{
    if (number >= UNWIND_REGISTERS || !(registers->known >> number & 1))
        return false;
    *ret = registers->values[number] + addend;
    return true;
}

static void set_register(Registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= UINT64_C(1) << number;
}

/* For an operation that takes nothing from the stack. */
static bool read_operand(const StackWalk *walk, const Dwarf_Op *op, uint64_t *ret)
{
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return read_register(&walk->now, op->atom - DW_OP_breg0, op->number, ret);
    if (op->atom == DW_OP_bregx || op->atom == DW_OP_regx)
        return read_register(&walk->now, op->number, op->atom == DW_OP_bregx ? op->number2 : 0, ret);
    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
        *ret = op->atom - DW_OP_lit0;
    else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
        *ret = op->number;
    else if (op->atom == DW_OP_call_frame_cfa)
        *ret = walk->cfa;
    else
        return false;
    return true;
}

static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
{
    switch (atom) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_shl:
        *left <<= right % 64;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

/* It knows what compilers, linkers and signal trampolines write. Anything else ends the walk. */
static bool evaluate(const StackWalk *walk, const Dwarf_Op *ops, size_t count, uint64_t *ret)
{
    uint64_t stack[MAX_OPERANDS];
    size_t depth = 0;
    for (const Dwarf_Op *op = ops; op < ops + count && op->atom != DW_OP_stack_value; op++) {
        if (depth < MAX_OPERANDS && read_operand(walk, op, &stack[depth])) {
            depth++;
        } else if (depth > 0 && op->atom == DW_OP_plus_uconst) {
            stack[depth - 1] += op->number;
        } else if (depth > 1 && combine(op->atom, &stack[depth - 2], stack[depth - 1])) {
            depth--;
        } else if (depth == 0 || op->atom != DW_OP_deref || !read_word(walk, stack[depth - 1], &stack[depth - 1])) {
            return false;
        }
    }
    if (depth > 0)
        *ret = stack[depth - 1];
    return depth > 0;
}

static bool recover_register(const StackWalk *walk, Dwarf_Frame *rules, unsigned number, bool is_return, uint64_t *ret)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    if (dwarf_frame_register(rules, number, room, &ops, &count) != 0)
        return false;
    /* An undefined return address ends the stack. libdw also reports some unchanged registers as undefined, so those
     * keep their value. */
    if (count == 0)
        return !(is_return && ops) && read_register(&walk->now, number, 0, ret);
    bool is_value = ops[count - 1].atom == DW_OP_stack_value || ops[0].atom == DW_OP_regx;
    return evaluate(walk, ops, count, ret) && (is_value || read_word(walk, *ret, ret));
}

static bool step_by_rules(StackWalk *walk, Dwarf_Frame *rules, Registers *caller)
{
    Dwarf_Op *ops;
    size_t count;
    int return_register = dwarf_frame_info(rules, NULL, NULL, &caller->interrupted);
    if (return_register < 0 || dwarf_frame_cfa(rules, &ops, &count) != 0 || !evaluate(walk, ops, count, &walk->cfa))
        return false;
    for (unsigned number = 0; number < UNWIND_REGISTERS; number++) {
        uint64_t value;
        if (recover_register(walk, rules, number, number == (unsigned)return_register, &value))
            set_register(caller, number, value);
    }
    set_register(caller, DWARF_SP, walk->cfa);
    return read_register(caller, return_register, 0, &caller->pc);
}

/* Generated code has no rules, but mostly keeps a frame pointer. */
static bool step_by_frame_pointer(const StackWalk *walk, Registers *caller)
{
    uint64_t frame, previous;
    if (!read_register(&walk->now, DWARF_FP, 0, &frame) || !read_word(walk, frame, &previous) ||
        !read_word(walk, frame + 8, &caller->pc))
        return false;
    set_register(caller, DWARF_FP, previous);
    set_register(caller, DWARF_SP, frame + 16);
    return true;
}

static int compare_to_mapping(const void *key, const void *element)
{
    const UnwindMapping *mapping = element;
    return (*(const uint64_t *)key >= mapping->end) - (*(const uint64_t *)key < mapping->start);
}

static const UnwindMapping *find_mapping(const SymbolsRequest *request, uint64_t address)
{
    return bsearch(&address, request_mappings(request), request->mapping_count, sizeof(UnwindMapping),
                   compare_to_mapping);
}

/* They are good until the next call. */
static Dwarf_Frame *find_rules(const StackWalk *walk, const UnwindMapping *mapping, uint64_t address, bool is_call)
{
    if (!mapping->file)
        return NULL;
    uint64_t offset = address - mapping->start + mapping->offset;
    CachedRules *slot = &cache[((offset + (mapping->file << 32)) * UINT64_C(0x9e3779b97f4a7c15) >> 40) % CACHED_RULES];
    if (slot->file == mapping->file && slot->offset == offset && slot->is_call == is_call)
        return slot->rules;
    Image *image = walk->find(mapping->file);
    free(slot->rules);
    *slot = (CachedRules){mapping->file, offset, is_call, image ? image_frame_rules(image, offset, is_call) : NULL};
    return slot->rules;
}

void unwind_forget(uint64_t file)
{
    for (CachedRules *slot = cache; slot < cache + CACHED_RULES; slot++) {
        if (slot->file == file) {
            free(slot->rules);
            *slot = (CachedRules){0};
        }
    }
}

/* Code without rules is taken to keep one. */
static bool keeps_frame_pointer(Dwarf_Frame *rules)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    if (!rules)
        return true;
    if (FRAME_POINTER_IS_CFA_BASE)
        return dwarf_frame_cfa(rules, &ops, &count) == 0 && count == 1 && ops->atom == DW_OP_bregx &&
               ops->number == DWARF_FP;
    return dwarf_frame_register(rules, DWARF_FP, room, &ops, &count) == 0 && count > 0;
}

/* A thread's first function says that it has no return address, or else has a frame pointer of 0. Generated code is
 * never the first. */
static bool is_outermost(const StackWalk *walk, const UnwindMapping *mapping, Dwarf_Frame *rules)
{
    uint64_t frame;
    if (!rules)
        return mapping->file && read_register(&walk->now, DWARF_FP, 0, &frame) && frame == 0;
    Dwarf_Op room[3], *ops;
    size_t count;
    int number = dwarf_frame_info(rules, NULL, NULL, NULL);
    return number >= 0 && dwarf_frame_register(rules, number, room, &ops, &count) == 0 && count == 0 && ops;
}

/* The index in the kernel's chain of the present function's return address, or 0. The chain is of use only if the
 * kernel's walk, which this repeats, came through the present frame. */
static size_t find_in_chain(const StackWalk *walk)
{
    uint64_t wanted, frame = walk->first_frame_pointer;
    if (!read_register(&walk->now, DWARF_FP, 0, &wanted))
        return 0;
    for (size_t i = 1; i < walk->request->chain_length; i++) {
        if (frame == wanted)
            return i;
        if (!read_word(walk, frame, &frame))
            break;
    }
    return 0;
}

static void follow_chain(const StackWalk *walk, UnwoundStack *stack)
{
    const SymbolsRequest *request = walk->request;
    for (size_t i = find_in_chain(walk); i > 0 && i < request->chain_length && stack->depth < UNWIND_MAX_DEPTH; i++) {
        uint64_t address = (request_chain(request)[i] & ADDRESS_MASK) - 1;
        const UnwindMapping *mapping = find_mapping(request, address);
        if (!mapping)
            return;
        stack->addresses[stack->depth++] = address;
        if (!keeps_frame_pointer(find_rules(walk, mapping, address, /* is_call */ true)))
            return;
        stack->whole = i == request->chain_length - 1 && !request->chain_is_cut && mapping->file;
    }
}

void unwind(const SymbolsRequest *request, Image *(*find)(uint64_t file), UnwoundStack *ret)
{
    StackWalk walk = {
        .request = request, .find = find, .now = {.pc = request->registers[UNWIND_PC], .interrupted = true}};
    for (unsigned i = 0; i < UNWIND_REGISTERS; i++)
        set_register(&walk.now, DWARF_NUMBER(i), request->registers[i]);
    walk.stack_start = walk.now.values[DWARF_SP];
    walk.first_frame_pointer = walk.now.values[DWARF_FP];

    ret->depth = ret->whole = 0;
    while (!ret->whole && ret->depth < UNWIND_MAX_DEPTH) {
        uint64_t address = (walk.now.pc & ADDRESS_MASK) - !walk.now.interrupted;
        const UnwindMapping *mapping = find_mapping(request, address);
        if (!mapping)
            return;
        ret->addresses[ret->depth++] = address;
        Dwarf_Frame *rules = find_rules(&walk, mapping, address, !walk.now.interrupted);
        Registers caller = {0};
        bool stepped = rules ? step_by_rules(&walk, rules, &caller) : step_by_frame_pointer(&walk, &caller);
        if (!stepped) {
            ret->whole = is_outermost(&walk, mapping, rules);
            if (!ret->whole && keeps_frame_pointer(rules))
                follow_chain(&walk, ret);
            return;
        }
        /* Only the innermost function can be without a frame. */
        if (caller.values[DWARF_SP] < walk.now.values[DWARF_SP] + !walk.now.interrupted)
            return;
        ret->whole = caller.pc == 0 && mapping->file;
        walk.now = caller;
    }
}
