/* What the kernel allows, and what else would be loaded into the program. */
#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "commands/doctor/doctor.h"

static void check_proc(struct diagnosis *diagnosis)
{
    if (access("/proc/self/fd", R_OK) == 0) {
        diagnosis_add(diagnosis, "proc", CHECK_OK, NULL, "/proc is mounted");
        return;
    }
    diagnosis_add(diagnosis, "proc", CHECK_PROBLEM, "Mount it: mount -t proc proc /proc",
                  "The collector needs /proc to tell when the program ends");
    diagnosis_expect_nothing(diagnosis, "there is no /proc");
}

static void check_safe_reads(struct diagnosis *diagnosis)
{
    char from = 1, to = 0;

    if (process_vm_readv(getpid(), &(struct iovec){&to, 1}, 1, &(struct iovec){&from, 1}, 1, 0) >
        0) {
        diagnosis_add(diagnosis, "memory", CHECK_OK, NULL, "process_vm_readv is allowed");
        return;
    }
    diagnosis_add(diagnosis, "memory", CHECK_WARNING,
                  "Allow it in the seccomp profile, as docker run --cap-add SYS_PTRACE does.",
                  "process_vm_readv is refused (%s), and stacks are read with it wherever a plain "
                  "read could crash the program",
                  g_strerror(errno));
    diagnosis_expect(diagnosis, CAPTURE_NATIVE, PARTLY_CAPTURED,
                     "those of signal handlers and coroutines end early");
    diagnosis_expect(diagnosis, CAPTURE_PYTHON, PARTLY_CAPTURED, "process_vm_readv is refused");
}

static void check_limits(struct diagnosis *diagnosis)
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
    guint earlier = diagnosis->checks->len;
    struct rlimit limit;

    for (size_t i = 0; i < G_N_ELEMENTS(limits); i++) {
        if (getrlimit(limits[i].resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
            continue;

        g_autofree char *size = g_format_size_full(limit.rlim_cur, G_FORMAT_SIZE_IEC_UNITS);
        diagnosis_add(diagnosis, "limits", CHECK_WARNING, limits[i].remedy, "%s limited to %s. %s",
                      limits[i].what, size, limits[i].effect);
    }
    if (diagnosis->checks->len == earlier)
        diagnosis_add(diagnosis, "limits", CHECK_OK, NULL, "None on file size or address space");
}

static void note_preloads(struct diagnosis *diagnosis, const char *source, const char *list)
{
    g_auto(GStrv) entries = g_strsplit_set(list ? list : "", ": \t\n", -1);

    for (char **entry = entries; *entry; entry++)
        if (**entry && !g_str_has_suffix(*entry, "libtrace.so"))
            diagnosis_add(
                diagnosis, "preloads", CHECK_NOTE,
                "If it is a GPU profiler, run without it: CUPTI serves one tool at a time.",
                "%s loads %s, which stays loaded while recording", source, *entry);
}

void check_system(struct diagnosis *diagnosis)
{
    g_autofree char *for_everyone = NULL;

    check_proc(diagnosis);
    check_safe_reads(diagnosis);
    check_limits(diagnosis);
    g_file_get_contents("/etc/ld.so.preload", &for_everyone, NULL, NULL);
    note_preloads(diagnosis, "LD_PRELOAD", g_getenv("LD_PRELOAD"));
    note_preloads(diagnosis, "/etc/ld.so.preload", for_everyone);
}
