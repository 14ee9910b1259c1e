#include "library.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "environment.h"
#include "send.h"

struct cupti_api cupti;

static int match_loaded(struct dl_phdr_info *object, size_t size, void *argument)
{
    struct loaded *loaded = argument;
    const char *slash = strrchr(object->dlpi_name, '/');

    (void)size;
    if (!slash || strncmp(slash + 1, loaded->prefix, strlen(loaded->prefix)) != 0)
        return 0;
    snprintf(loaded->path, sizeof loaded->path, "%s", object->dlpi_name);
    return 1;
}

const char *find_loaded(struct loaded *loaded, const char *prefix)
{
    *loaded = (struct loaded){.prefix = prefix};
    return dl_iterate_phdr(match_loaded, loaded) ? loaded->path : NULL;
}

/* exec() was given a script's own path, where argv[0] is that of its interpreter. */
static const char *started_as(void)
{
    return strchr(program_invocation_name, '/') ? program_invocation_name
                                                : (const char *)getauxval(AT_EXECFN);
}

/* JAX can load both major versions. The newest that the driver runs is the one that it will use. */
static const char *find_loaded_cupti(struct loaded *loaded)
{
    char name[32];

    for (int major = NEWEST_CUDA_MAJOR; major >= OLDEST_CUDA_MAJOR; major--) {
        snprintf(name, sizeof name, "libcupti.so.%d", major);
        if (major <= cupti.driver_version / 1000 && find_loaded(loaded, name))
            return loaded->path;
    }
    return find_loaded(loaded, "libcupti");
}

static void *open_library(char *why_not, size_t size)
{
    struct loaded own, runtimes[CUDA_MAJORS];
    char executable[1024] = "", name[32];
    struct cupti_clues clues = {
        .chosen = *settings.options.cupti ? settings.options.cupti : find_loaded_cupti(&own),
        .started_as = started_as(),
        .executable = executable,
        .environment = environ,
        .driver_version = cupti.driver_version,
    };

    for (int i = 0; i < CUDA_MAJORS; i++) {
        snprintf(name, sizeof name, "libcudart.so.%d", OLDEST_CUDA_MAJOR + i);
        clues.runtimes[i] = find_loaded(&runtimes[i], name);
    }
    if (readlink("/proc/self/exe", executable, sizeof executable - 1) < 0)
        *executable = '\0';
    return cupti_search(&clues, &cupti.version, why_not, size);
}

bool cupti_load(char *why_not, size_t size)
{
    cupti.driver_version = driver_version_of(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD));

    void *library = open_library(why_not, size);
    if (library) {
#define AS_LOOKUP(name) cupti.name = dlsym(library, #name);
        CUPTI_FUNCTIONS(AS_LOOKUP)
        OPTIONAL_CUPTI_FUNCTIONS(AS_LOOKUP)
    }
    dlerror();
    return library;
}

const char *cupti_describe_failure(char *text, size_t size, const char *call, CUptiResult result)
{
    const char *name = NULL;

    cupti.cuptiGetResultString(result, &name);
    snprintf(text, size, "%s returned %s (%d), with CUPTI %u and a driver for CUDA %d.%d", call,
             name ? name : "an unknown error", (int)result, cupti.version,
             cupti.driver_version / 1000, cupti.driver_version % 1000 / 10);
    return text;
}

bool cupti_check(CUptiResult result, const char *call, enum report_kind kind,
                 const char *consequence)
{
    char failure[256];

    if (result == CUPTI_SUCCESS)
        return true;
    send_note(NULL, kind, "%s%s%s. Check them with `cutrace doctor --self-test`%s",
              consequence ? consequence : "", consequence ? ": " : "",
              cupti_describe_failure(failure, sizeof failure, call, result),
              consequence ? "." : "");
    return false;
}
