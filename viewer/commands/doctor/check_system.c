/* What the kernel allows, and what else would be loaded into the program. */
#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "commands/doctor/doctor.h"

static void check_proc(struct checkup *checkup)
{
    if (access("/proc/self/fd", R_OK) == 0) {
        checkup_add(checkup, "proc", CHECK_OK, NULL, "/proc is mounted");
        return;
    }
    checkup_add(checkup, "proc", CHECK_PROBLEM, "Mount it: mount -t proc proc /proc",
                "The collector needs /proc to tell when the program ends");
    checkup_expect_nothing(checkup, "there is no /proc");
}

static void check_safe_reads(struct checkup *checkup)
{
    char from = 1, to = 0;

    if (process_vm_readv(getpid(), &(struct iovec){&to, 1}, 1, &(struct iovec){&from, 1}, 1, 0) >
        0) {
        checkup_add(checkup, "memory", CHECK_OK, NULL, "process_vm_readv is allowed");
        return;
    }
    checkup_add(checkup, "memory", CHECK_WARNING,
                "Allow it in the seccomp profile, as docker run --cap-add SYS_PTRACE does.",
                "process_vm_readv is refused (%s), and stacks are read with it wherever a plain "
                "read could crash the program",
                g_strerror(errno));
    checkup_expect(checkup, CAPTURE_NATIVE, PARTLY_CAPTURED,
                   "those of signal handlers and coroutines end early");
    checkup_expect(checkup, CAPTURE_PYTHON, PARTLY_CAPTURED, "process_vm_readv is refused");
}

static void check_limits(struct checkup *checkup)
{
    static const struct {
        int resource;
        const char *what, *effect, *remedy;
    } limits[] = {
        {RLIMIT_FSIZE, "Files are",
         "A trace stops there, and each recorded thread needs 1 MiB of it",
         "Raise it with ulimit -f unlimited."},
        {RLIMIT_AS, "Address space is",
         "Recording takes at most a sixteenth, and each recorded thread needs 1 MiB of that",
         "Raise it with ulimit -v unlimited."},
    };
    guint earlier = checkup->checks->len;
    struct rlimit limit;

    for (size_t i = 0; i < G_N_ELEMENTS(limits); i++) {
        if (getrlimit(limits[i].resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
            continue;

        g_autofree char *size = g_format_size_full(limit.rlim_cur, G_FORMAT_SIZE_IEC_UNITS);
        checkup_add(checkup, "limits", CHECK_WARNING, limits[i].remedy, "%s limited to %s. %s",
                    limits[i].what, size, limits[i].effect);
    }
    if (checkup->checks->len == earlier)
        checkup_add(checkup, "limits", CHECK_OK, NULL, "None on file size or address space");
}

static void note_preloads(struct checkup *checkup, const char *source, const char *list)
{
    g_auto(GStrv) entries = g_strsplit_set(list ? list : "", ": \t\n", -1);

    for (char **entry = entries; *entry; entry++)
        if (**entry && !g_str_has_suffix(*entry, "libtrace.so"))
            checkup_add(checkup, "preloads", CHECK_NOTE,
                        "If it is a GPU profiler, run without it: CUPTI serves one tool at a time.",
                        "%s loads %s, which stays loaded while recording", source, *entry);
}

void check_system(struct checkup *checkup)
{
    g_autofree char *for_everyone = NULL;

    check_proc(checkup);
    check_safe_reads(checkup);
    check_limits(checkup);
    g_file_get_contents("/etc/ld.so.preload", &for_everyone, NULL, NULL);
    note_preloads(checkup, "LD_PRELOAD", g_getenv("LD_PRELOAD"));
    note_preloads(checkup, "/etc/ld.so.preload", for_everyone);
}
