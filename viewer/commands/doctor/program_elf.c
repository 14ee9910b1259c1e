#include <dlfcn.h>
#include <fcntl.h>
#include <gelf.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "commands/doctor/program.h"

/* The linker's name for our own header. */
extern const ElfW(Ehdr) __ehdr_start;

/* What follows `text` in a section, if at least `room` bytes do; or NULL. */
static const char *find_text(Elf_Scn *section, const char *text, size_t room)
{
    const Elf_Data *data = elf_rawdata(section, NULL);
    const char *found = data && data->d_buf && data->d_size > room
                            ? memmem(data->d_buf, data->d_size - room, text, strlen(text))
                            : NULL;
    return found ? found + strlen(text) : NULL;
}

static bool names_auditor(Elf_Scn *section)
{
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Dyn entry;

    for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
        if (entry.d_tag == DT_AUDIT || entry.d_tag == DT_DEPAUDIT)
            return true;
    return false;
}

static void read_kernels(struct program *program, Elf_Scn *section)
{
    const char *release = find_text(section, "Cuda compilation tools, release ", 2);

    program->has_runtime = true; /* unless a shared one turns out to register them */
    if (release && g_ascii_isdigit(release[0]) && g_ascii_isdigit(release[1]))
        program->compiled_for = 10 * (release[0] - '0') + release[1] - '0';
}

/* Returns whether the loader can be asked about it: that would run the code of an auditor. */
static bool read_sections(struct program *program, Elf *elf)
{
    bool is_safe_to_list = false;
    size_t names = 0;
    GElf_Shdr header;

    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;

        if (g_strcmp0(name, ".nv_fatbin") == 0)
            read_kernels(program, section);
        else if (g_strcmp0(name, ".rodata") == 0)
            program->has_runtime |=
                !!find_text(section, "insufficient for CUDA runtime version", 0);
        else if (g_strcmp0(name, ".dynstr") == 0)
            program->is_python = find_text(section, "Py_GetVersion", 0);
        else if (g_strcmp0(name, ".dynamic") == 0)
            is_safe_to_list = !names_auditor(section);
    }
    return is_safe_to_list;
}

static char *read_loader(Elf *elf)
{
    GElf_Phdr header;

    for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
        if (header.p_type != PT_INTERP)
            continue;

        const Elf_Data *path =
            elf_getdata_rawchunk(elf, (int64_t)header.p_offset, header.p_filesz, ELF_T_BYTE);
        return path ? g_strndup(path->d_buf, path->d_size) : NULL;
    }
    return NULL;
}

/* Our own loader, not the one that the program names, maps its libraries and runs none of them. */
static void list_libraries(struct program *program)
{
    g_auto(GStrv) environment =
        g_environ_setenv(g_get_environ(), "LD_TRACE_LOADED_OBJECTS", "1", TRUE);
    g_autofree char *listing = NULL;
    Dl_info loader;

    if (!dladdr((void *)getauxval(AT_BASE), &loader) ||
        !g_spawn_sync(NULL, (char *[]){(char *)loader.dli_fname, program->executable, NULL},
                      environment, G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, &listing, NULL, NULL,
                      NULL))
        return;

    /* Each line is "NAME => PATH (ADDRESS)" or "NAME => not found". */
    g_auto(GStrv) lines = g_strsplit(listing, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) sides = g_strsplit(g_strchug(*line), " => ", 2);
        if (g_strv_length(sides) < 2)
            continue;

        const char *address = g_strrstr(sides[1], " (0x");
        g_hash_table_insert(program->libraries, g_strdup(sides[0]),
                            g_strndup(sides[1], address ? address - sides[1] : 0));
    }
}

bool program_read_elf(struct program *program)
{
    int fd = open(program->executable, O_RDONLY | O_CLOEXEC);
    GElf_Ehdr header;

    elf_version(EV_CURRENT);
    Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP, NULL);
    bool is_elf = elf && gelf_getehdr(elf, &header);
    if (is_elf) {
        program->is_foreign = header.e_machine != __ehdr_start.e_machine ||
                              header.e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS];
        program->loader = read_loader(elf);
        if (read_sections(program, elf) && program->loader && !program->is_foreign)
            list_libraries(program);
        program->has_runtime &= !program_links(program, "libcudart.so");
    }
    elf_end(elf);
    if (fd >= 0)
        close(fd);
    return is_elf;
}
