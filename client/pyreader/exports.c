#include "client/pyreader/exports.h"

#include <assert.h>
#include <elf.h>
#include <string.h>

#define MAX_SEGMENTS 64
#define MAX_DYNAMIC_ENTRIES 1024
#define MAX_CHAIN 1024
#define MAX_NAME_BYTES 64

static void read_dynamic(RemoteMemory *memory, uint64_t address, ExportTable *table)
{
    for (size_t i = 0; i < MAX_DYNAMIC_ENTRIES; i++) {
        Elf64_Dyn entry;
        bool readable = remote_read(memory, address + i * sizeof(entry), &entry, sizeof(entry));
        if (!readable || entry.d_tag == DT_NULL)
            return;
        /* glibc's loader adds the bias to these in place, and musl's does not. */
        uint64_t value = entry.d_un.d_ptr + (entry.d_un.d_ptr < table->bias ? table->bias : 0);
        if (entry.d_tag == DT_SYMTAB)
            table->symbols = value;
        else if (entry.d_tag == DT_STRTAB)
            table->names = value;
        else if (entry.d_tag == DT_GNU_HASH)
            table->gnu_hash = value;
        else if (entry.d_tag == DT_HASH)
            table->sysv_hash = value;
    }
}

bool exports_open(RemoteMemory *memory, uint64_t start, ExportTable *ret)
{
    Elf64_Ehdr header;
    bool readable = remote_read(memory, start, &header, sizeof(header));
    if (!readable || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return false;
    *ret = (ExportTable){0};
    uint64_t dynamic = 0;
    bool first = true;
    for (size_t i = 0; i < header.e_phnum && i < MAX_SEGMENTS; i++) {
        Elf64_Phdr segment = {0};
        remote_read(memory, start + header.e_phoff + i * sizeof(segment), &segment, sizeof(segment));
        if (segment.p_type == PT_LOAD && first)
            ret->bias = start - (segment.p_vaddr - segment.p_offset);
        first &= segment.p_type != PT_LOAD;
        if (segment.p_type == PT_DYNAMIC)
            dynamic = segment.p_vaddr;
    }
    if (dynamic)
        read_dynamic(memory, ret->bias + dynamic, ret);
    return ret->symbols && ret->names && (ret->gnu_hash || ret->sysv_hash);
}

static uint64_t address_if_named(RemoteMemory *memory, const ExportTable *table, uint32_t index, const char *name)
{
    Elf64_Sym symbol = {0};
    char found[MAX_NAME_BYTES] = "";
    remote_read(memory, table->symbols + index * sizeof(symbol), &symbol, sizeof(symbol));
    remote_read(memory, table->names + symbol.st_name, found, strlen(name) + 1);
    return symbol.st_shndx != SHN_UNDEF && strcmp(found, name) == 0 ? table->bias + symbol.st_value : 0;
}

static uint32_t entry_at(RemoteMemory *memory, uint64_t array, uint64_t index)
{
    return remote_int(memory, array + index * sizeof(uint32_t));
}

static uint64_t find_by_gnu_hash(RemoteMemory *memory, const ExportTable *table, const char *name)
{
    uint32_t hash = 5381;
    for (const char *c = name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    uint64_t bucket_count = entry_at(memory, table->gnu_hash, 0), first = entry_at(memory, table->gnu_hash, 1);
    uint64_t buckets = table->gnu_hash + 16 + sizeof(uint64_t) * entry_at(memory, table->gnu_hash, 2);
    uint32_t index = bucket_count ? entry_at(memory, buckets, hash % bucket_count) : 0;
    for (size_t i = 0; index > 0 && index >= first && i < MAX_CHAIN; i++, index++) {
        uint64_t address = address_if_named(memory, table, index, name);
        bool last = entry_at(memory, buckets, bucket_count + index - first) & 1;
        if (address || last)
            return address;
    }
    return 0;
}

static uint64_t find_by_sysv_hash(RemoteMemory *memory, const ExportTable *table, const char *name)
{
    uint32_t hash = 0;
    for (const char *c = name; *c; c++) {
        hash = (hash << 4) + (unsigned char)*c;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint64_t bucket_count = entry_at(memory, table->sysv_hash, 0);
    uint32_t index = bucket_count ? entry_at(memory, table->sysv_hash, 2 + hash % bucket_count) : 0;
    for (size_t i = 0; index > 0 && i < MAX_CHAIN; i++) {
        uint64_t address = address_if_named(memory, table, index, name);
        if (address)
            return address;
        index = entry_at(memory, table->sysv_hash, 2 + bucket_count + index);
    }
    return 0;
}

uint64_t exports_find(RemoteMemory *memory, const ExportTable *table, const char *name)
{
    assert(strlen(name) + 1 < MAX_NAME_BYTES);
    return table->gnu_hash ? find_by_gnu_hash(memory, table, name) : find_by_sysv_hash(memory, table, name);
}
