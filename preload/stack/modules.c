#include "modules.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "compiler.h"

_Atomic uint64_t dlclose_activity;

/* Asking the loader on every call would put its lock on the hot path. Unlike dlopen(), dlclose()
 * does not care who its caller is, so it can be wrapped. */
EXPORT int dlclose(void *handle)
{
    static int (*_Atomic real)(void *);
    const uint64_t change = UINT64_C(1) << 32;

    if (!real)
        real = dlsym(RTLD_NEXT, "dlclose");
    dlclose_activity += change + 1;
    int result = real(handle);
    dlclose_activity += change - 1;
    return result;
}

static int read_unload_count(struct dl_phdr_info *object, size_t size, void *count)
{
    (void)size;
    *(uint64_t *)count = object->dlpi_subs;
    return 1;
}

uint64_t modules_unloaded(void)
{
    uint64_t count = 0;

    dl_iterate_phdr(read_unload_count, &count);
    return count;
}

static void read_build_id(const char *notes, size_t size, size_t alignment,
                          struct loaded_module *module)
{
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);
        size_t content = (at + sizeof *note + note->n_namesz + alignment - 1) & -alignment;

        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof "GNU" &&
            note->n_descsz <= sizeof module->build_id && content + note->n_descsz <= size) {
            module->build_id_size = note->n_descsz;
            memcpy(module->build_id, notes + content, note->n_descsz);
        }
        at = (content + note->n_descsz + alignment - 1) & -alignment;
    }
}

/* The loader has no name for the program, and keeps a relative one as it was given, which the
 * program's chdir() has perhaps made wrong. The kernel knows both. */
static void find_path(const struct dl_phdr_info *object, const ElfW(Phdr) * first_segment,
                      struct loaded_module *module)
{
    uintptr_t page = sysconf(_SC_PAGESIZE), start = object->dlpi_addr + first_segment->p_vaddr;
    char link[64];

    snprintf(module->path, sizeof module->path, "%s", object->dlpi_name);
    if (*module->path == '/')
        return;
    snprintf(link, sizeof link, "/proc/self/map_files/%lx-%lx", start & -page,
             (start + first_segment->p_filesz + page - 1) & -page);

    ssize_t length = readlink(link, module->path, sizeof module->path - 1);
    if (length < 0 && !*module->path)
        length = readlink("/proc/self/exe", module->path, sizeof module->path - 1);
    if (length >= 0)
        module->path[length] = '\0';
}

/* The module's `start` is the address sought, until it is found. */
static int describe_if_containing(struct dl_phdr_info *object, size_t size, void *argument)
{
    struct loaded_module *module = argument;
    const ElfW(Phdr) *first = NULL, *end = object->dlpi_phdr + object->dlpi_phnum;
    uintptr_t offset = module->start - object->dlpi_addr, top = 0;
    bool contains = false;

    (void)size;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < end; segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        first = first ? first : segment;
        top = segment->p_vaddr + segment->p_memsz;
        contains |= offset - segment->p_vaddr < segment->p_memsz;
    }
    if (!contains)
        return 0;

    module->bias = object->dlpi_addr;
    module->start = module->bias + first->p_vaddr;
    module->end = module->bias + top;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < end; segment++)
        if (segment->p_type == PT_NOTE)
            read_build_id((const char *)(module->bias + segment->p_vaddr), segment->p_memsz,
                          segment->p_align == 8 ? 8 : 4, module);
        else if (segment->p_type == PT_GNU_EH_FRAME)
            module->frame_index = (const void *)(module->bias + segment->p_vaddr);
    find_path(object, first, module);
    return 1;
}

bool module_containing(uintptr_t address, struct loaded_module *module)
{
    module->bias = module->end = module->build_id_size = *module->path = 0;
    module->frame_index = NULL;
    module->start = address;
    return dl_iterate_phdr(describe_if_containing, module);
}
