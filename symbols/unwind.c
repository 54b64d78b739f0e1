/* Walks a copy of the top of a stack by the call frame information of each mapping's file. */
#include <dwarf.h>
#include <string.h>

#include "symbols/cfi.h"

#define MAX_OPERANDS 16

/* DWARF's number for each register of a sample. */
#if defined(__x86_64__)
static const uint8_t dwarf_numbers[UNWIND_REGISTERS] = {0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15};
#define DWARF_NUMBER(index) dwarf_numbers[index]
#define DWARF_FP 6
#define DWARF_SP 7
#define ADDRESS_MASK UINT64_MAX
#elif defined(__aarch64__)
#define DWARF_NUMBER(index) (index)
#define DWARF_FP 29
#define DWARF_SP 31
#define ADDRESS_MASK ((UINT64_C(1) << 48) - 1) /* Above it, a return address may be signed. */
#else
#define DWARF_NUMBER(index) (index)
#define DWARF_FP 0
#define DWARF_SP 0
#define ADDRESS_MASK UINT64_MAX
#endif

typedef struct {
    uint64_t values[UNWIND_REGISTERS];
    uint64_t known; /* As bits. */
    uint64_t pc;
    bool interrupted; /* The pc is an instruction that was to run, not a return address. */
} Registers;

typedef struct {
    const UserState *state;
    uint64_t stack_start;
    Registers now;
    uint64_t cfa;
} StackWalk;

static bool read_word(const StackWalk *walk, uint64_t address, uint64_t *ret)
{
    uint64_t offset = address - walk->stack_start, size = walk->state->stack_size;
    if (size < sizeof(*ret) || offset > size - sizeof(*ret))
        return false;
    memcpy(ret, walk->state->stack + offset, sizeof(*ret));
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

static const UnwindMapping *find_mapping(const SymbolsRequest *request, uint64_t address)
{
    for (const UnwindMapping *mapping = request->mappings; mapping < request->mappings + request->mapping_count;
         mapping++)
        if (address >= mapping->start && address < mapping->end)
            return mapping;
    return NULL;
}

size_t unwind(const SymbolsRequest *request, Image *(*find)(uint64_t file), uint64_t addresses[UNWIND_MAX_DEPTH])
{
    StackWalk walk = {.state = &request->state,
                      .now = {.pc = request->state.registers[UNWIND_PC], .interrupted = true}};
    for (unsigned i = 0; i < UNWIND_REGISTERS; i++)
        set_register(&walk.now, DWARF_NUMBER(i), request->state.registers[i]);
    walk.stack_start = walk.now.values[DWARF_SP];

    size_t depth = 0;
    while (depth < UNWIND_MAX_DEPTH) {
        uint64_t address = (walk.now.pc & ADDRESS_MASK) - !walk.now.interrupted;
        const UnwindMapping *mapping = find_mapping(request, address);
        if (mapping || depth == 0)
            addresses[depth++] = address;
        if (!mapping)
            break;
        Image *image = mapping->file ? find(mapping->file) : NULL;
        SCOPED(free)
        Dwarf_Frame *rules = image ? image_frame_rules(image, address - mapping->start + mapping->offset) : NULL;
        Registers caller = {0};
        if (!(rules ? step_by_rules(&walk, rules, &caller) : step_by_frame_pointer(&walk, &caller)))
            break;
        /* Only the innermost function can be without a frame. */
        if (caller.values[DWARF_SP] < walk.now.values[DWARF_SP] + !walk.now.interrupted)
            break;
        walk.now = caller;
    }
    return depth;
}
