#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include "lib/text.h"
#include "symbols/cfi.h"
#include "symbols/debug_search.h"
#include "symbols/demangle.h"
#include "symbols/table.h"

#define MAX_SCOPES 64
#define MAX_INLINED 24
#define MAX_NAME_BYTES 1000

typedef struct {
    uint64_t start, end;
    Dwarf_Die die;
} UnitRange;

/* An entry of .eh_frame_hdr, in the one encoding that linkers write. Both count from the start of the section. */
typedef struct {
    int32_t start, rules;
} FrameIndexEntry;

struct Image {
    ImageOrigin origin;
    Dwfl *dwfl;
    Dwfl_Module *module;
    Elf *elf;
    Dwarf_Addr bias;
    char *build_id;
    bool is_go;

    /* Loaded for the first name, since unwinding needs neither. */
    bool indexed;
    SymbolTable functions;
    ARRAY(UnitRange) units; /* By their start. */
    Dwarf_Addr dwarf_bias;
    const FrameIndexEntry *frame_index; /* By their start. */
    size_t frame_index_count;
    Dwarf_Addr frame_index_address;
};

/* What the process itself does not have may still be installed on the machine. */
static int find_debuginfo(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base, const char *path,
                          const char *link, GElf_Word crc, char **ret_path)
{
    const Image *image = *data;
    int fd = debug_search(module, &image->origin, link, crc);
    return fd >= 0 ? fd : dwfl_standard_find_debuginfo(module, data, name, base, path, link, crc, ret_path);
}

static const Dwfl_Callbacks callbacks = {
    .find_elf = dwfl_build_id_find_elf,
    .find_debuginfo = find_debuginfo,
    .section_address = dwfl_offline_section_address,
};

static bool has_section(Elf *elf, const char *name)
{
    size_t names;
    GElf_Shdr header;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return false;
    for (Elf_Scn *section = elf_nextscn(elf, NULL); section; section = elf_nextscn(elf, section))
        if (gelf_getshdr(section, &header) && text_equal(elf_strptr(elf, names, header.sh_name), name))
            return true;
    return false;
}

int image_open(int fd, const ImageOrigin *origin, Image **ret, Error *error)
{
    Image *image = xcalloc(1, sizeof(*image));
    image->origin = *origin;
    image->origin.path = xstrdup(origin->path);
    image->dwfl = dwfl_begin(&callbacks);
    image->module = dwfl_report_elf(image->dwfl, origin->path, origin->path, fd, 0, /* add_p_vaddr */ true);
    if (image->module && dwfl_report_end(image->dwfl, NULL, NULL) == 0)
        image->elf = dwfl_module_getelf(image->module, &image->bias);
    if (!image->elf) {
        int r = error_set(error, -ENOEXEC, "it is malformed (%s)", dwfl_errmsg(-1));
        if (!image->module)
            close(fd);
        image_free(image);
        return r;
    }
    void **data;
    dwfl_module_info(image->module, &data, NULL, NULL, NULL, NULL, NULL, NULL);
    *data = image;
    const unsigned char *bytes = NULL;
    int length = dwfl_module_build_id(image->module, &bytes, &(GElf_Addr){0});
    image->build_id = build_id_text(bytes, length);
    image->is_go = has_section(image->elf, ".go.buildinfo");
    *ret = image;
    return 0;
}

void image_free(Image *image)
{
    if (!image)
        return;
    dwfl_end(image->dwfl);
    table_done(&image->functions);
    free(image->units.items);
    free(image->build_id);
    free((char *)image->origin.path);
    free(image);
}

static bool find_address(const Image *image, uint64_t offset, Dwarf_Addr *ret)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(image->elf, i, &header); i++) {
        if (header.p_type == PT_LOAD && offset >= header.p_offset && offset - header.p_offset < header.p_filesz) {
            *ret = offset - header.p_offset + header.p_vaddr + image->bias;
            return true;
        }
    }
    return false;
}

/* Whether the stack holds no more of the function than a return address. */
static bool is_frameless(Dwarf_Frame *frame)
{
    Dwarf_Op *ops;
    size_t count;
    return dwarf_frame_cfa(frame, &ops, &count) == 0 && count == 1 && ops->number2 <= sizeof(uint64_t);
}

Dwarf_Frame *image_frame_rules(Image *image, uint64_t offset, bool is_call)
{
    Dwarf_Addr address, bias;
    if (!find_address(image, offset, &address))
        return NULL;
    Dwarf_Frame *frame;
    Dwarf_CFI *cfi = dwfl_module_eh_cfi(image->module, &bias);
    if (cfi && dwarf_cfi_addrframe(cfi, address - bias, &frame) == 0)
        return frame;
    cfi = dwfl_module_dwarf_cfi(image->module, &bias);
    if (!cfi || dwarf_cfi_addrframe(cfi, address - bias, &frame) != 0)
        return NULL;
    /* Go's rules end where its runtime changes stacks, and its frame pointers lead on. Those miss only the caller of
     * a running function that has no frame. */
    if (image->is_go && (is_call || !is_frameless(frame)))
        free(STEAL(frame));
    return frame;
}

/* libdw's own search reads every symbol each time, and guesses where none holds the address. */
static void index_functions(Image *image)
{
    for (int i = 1, count = dwfl_module_getsymtab(image->module); i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        GElf_Word section;
        const char *name = dwfl_module_getsym_info(image->module, i, &symbol, &address, &section, NULL, NULL);
        int type = name ? GELF_ST_TYPE(symbol.st_info) : STT_OBJECT;
        if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) || section == SHN_UNDEF)
            continue;
        /* Of several names for one function, the one that programs call it by. */
        uint32_t rank = 2 * (8 - MIN(strspn(name, "_"), 8)) + (GELF_ST_BIND(symbol.st_info) != STB_LOCAL);
        SCOPED(free) char *unversioned = xstrndup(name, strcspn(name, "@"));
        table_add(&image->functions, address, address + symbol.st_size, unversioned, rank);
    }
}

/* strip leaves the index of call frame information, which says where each function starts. */
static void index_frames(Image *image)
{
    static const uint8_t usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4};
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(image->elf, i, &header); i++) {
        if (header.p_type != PT_GNU_EH_FRAME)
            continue;
        Elf_Data *data = elf_getdata_rawchunk(image->elf, header.p_offset, header.p_filesz, ELF_T_WORD);
        const uint32_t *words = data ? data->d_buf : NULL; /* The encodings, .eh_frame's address, and a count. */
        if (!words || data->d_size < 3 * sizeof(*words) || memcmp(words, usual, sizeof(usual)) != 0)
            continue;
        image->frame_index = (const FrameIndexEntry *)(words + 3);
        image->frame_index_count = MIN(words[2], (data->d_size - 3 * sizeof(*words)) / sizeof(FrameIndexEntry));
        image->frame_index_address = header.p_vaddr;
    }
}

/* Takes and gives an address as the file has it. Without call frame information, each address stands alone. */
static Dwarf_Addr find_function_start(Image *image, uint64_t offset, Dwarf_Addr address)
{
    SCOPED(free) Dwarf_Frame *rules = image_frame_rules(image, offset, /* is_call */ false);
    size_t low = 0, high = rules ? image->frame_index_count : 0;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (image->frame_index_address + image->frame_index[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? image->frame_index_address + image->frame_index[low - 1].start : address;
}

static int compare_units(const void *left, const void *right)
{
    const UnitRange *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* libdw's own search needs .debug_aranges, which clang leaves out. */
static void index_units(Image *image)
{
    Dwarf *dwarf = dwfl_module_getdwarf(image->module, &image->dwarf_bias);
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL; dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;) {
        Dwarf_Addr base, start, end;
        for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;)
            if (start != 0 && start < end)
                ARRAY_PUSH(image->units, (UnitRange){start, end, die});
    }
    if (image->units.count > 0)
        qsort(image->units.items, image->units.count, sizeof(UnitRange), compare_units);
}

static int compare_to_unit(const void *key, const void *element)
{
    Dwarf_Addr address = *(const Dwarf_Addr *)key;
    const UnitRange *unit = element;
    return (address >= unit->end) - (address < unit->start);
}

typedef struct {
    Dwarf_Die function;
    Dwarf_Die inlined[MAX_INLINED]; /* Outermost first. */
    size_t count;
} DwarfScopes;

/* Returns whether something below the parent holds the address. */
static bool find_scopes(Dwarf_Die *parent, Dwarf_Addr address, DwarfScopes *scopes, unsigned depth)
{
    Dwarf_Die die;
    for (int r = dwarf_child(parent, &die); r == 0 && depth < MAX_SCOPES; r = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if ((tag == DW_TAG_namespace || tag == DW_TAG_module) && find_scopes(&die, address, scopes, depth + 1))
            return true;
        bool is_code = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block;
        if (!is_code || dwarf_haspc(&die, address) <= 0)
            continue;
        if (tag == DW_TAG_subprogram)
            scopes->function = die;
        if (tag == DW_TAG_inlined_subroutine && scopes->count < MAX_INLINED)
            scopes->inlined[scopes->count++] = die;
        find_scopes(&die, address, scopes, depth + 1);
        return true;
    }
    return false;
}

static const char *name_of(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    const char *linkage =
        die->addr ? dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute)) : NULL;
    if (linkage && is_mangled(linkage))
        return linkage;
    return die->addr ? dwarf_diename(die) : NULL;
}

typedef struct {
    const char *file;
    Dwarf_Word line;
} Position;

static Position position_of_call(Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Attribute attribute;
    Dwarf_Files *files;
    Dwarf_Word file;
    Position position = {0};
    if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) == 0 &&
        dwarf_getsrcfiles(unit, &files, NULL) == 0)
        position.file = dwarf_filesrc(files, file, NULL, NULL);
    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &position.line);
    return position;
}

static Position position_of_address(Dwarf_Die *unit, Dwarf_Addr address)
{
    Dwarf_Line *line = dwarf_getsrc_die(unit, address);
    int number = 0;
    if (!line || dwarf_lineno(line, &number) != 0)
        return (Position){0};
    return (Position){dwarf_linesrc(line, NULL, NULL), number};
}

static json_t *bounded_text(const char *text)
{
    SCOPED(free) char *cut = text ? xstrndup(text, MAX_NAME_BYTES) : NULL;
    return json_text(cut);
}

static void add_frame(json_t *frames, const char *symbol, Position position)
{
    SCOPED(free) char *function = symbol ? demangle(symbol) : NULL;
    json_array_append_new(frames, json_pack("[o o I]", bounded_text(function ?: symbol), bounded_text(position.file),
                                            (json_int_t)position.line));
}

/* Returns whether the function has a name. */
static bool add_frames(Image *image, Dwarf_Addr address, json_t *frames)
{
    const char *symbol = table_find(&image->functions, address);
    address -= image->dwarf_bias;
    UnitRange *unit = image->units.count > 0 ? bsearch(&address, image->units.items, image->units.count,
                                                       sizeof(UnitRange), compare_to_unit)
                                             : NULL;
    DwarfScopes scopes = {0};
    Position position = {0};
    if (unit) {
        find_scopes(&unit->die, address, &scopes, 0);
        position = position_of_address(&unit->die, address);
    }
    for (size_t i = scopes.count; i-- > 0;) {
        add_frame(frames, name_of(&scopes.inlined[i]), position);
        position = position_of_call(&unit->die, &scopes.inlined[i]);
    }
    const char *name = symbol ?: name_of(&scopes.function);
    add_frame(frames, name, position);
    return name;
}

json_t *image_name(Image *image, uint64_t offset)
{
    if (!image->indexed) {
        image->indexed = true;
        index_functions(image);
        index_units(image);
        index_frames(image);
    }
    json_t *frames = json_array(), *answer = json_pack("{so ss?}", "frames", frames, "build_id", image->build_id);
    Dwarf_Addr address;
    if (!find_address(image, offset, &address))
        return answer;
    bool named = add_frames(image, address, frames);
    if (!named)
        json_object_set_new(answer, "address", json_integer(find_function_start(image, offset, address - image->bias)));
    return answer;
}
