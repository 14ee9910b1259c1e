#include "library.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "compiler.h"
#include "environment.h"

enum {
    OLDEST_MAJOR = 12,
    NEWEST_MAJOR = 13,
    FIRST_VERSION_OF_12 = 18
};

struct cupti_api cupti;

/* The first loaded library whose name begins with `prefix`. */
struct loaded {
    const char *prefix;
    char path[1024];
};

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

static bool find_loaded(struct loaded *loaded, const char *prefix)
{
    *loaded = (struct loaded){.prefix = prefix};
    return dl_iterate_phdr(match_loaded, loaded);
}

static void cut_last_part(char *path)
{
    char *slash = strrchr(path, '/');
    *(slash ? slash : path) = '\0';
}

static void *open_first_match(const char *root, const char *directory, int major)
{
    char pattern[PATH_MAX];
    void *library = NULL;
    glob_t found;

    snprintf(pattern, sizeof pattern, "%s/%s/libcupti.so.%d", root, directory, major);
    if (!root || !*root || glob(pattern, 0, NULL, &found) != 0)
        return NULL;
    for (size_t i = found.gl_pathc; !library && i-- > 0;)
        library = dlopen(found.gl_pathv[i], RTLD_NOW | RTLD_LOCAL);
    globfree(&found);
    return library;
}

/* Where libcupti lies within a toolkit, or a pip or conda environment. */
static void *open_under_prefix(const char *prefix, int major)
{
    static const char *const directories[] = {"lib/python3*/*-packages/nvidia/*/lib", "lib",
                                              "lib64", "extras/CUPTI/lib64", "targets/*/lib"};
    void *library = NULL;

    for (size_t i = 0; prefix && !library && i < COUNT_OF(directories); i++)
        library = open_first_match(prefix, directories[i], major);
    return library;
}

static void *open_beside_runtime(int major)
{
    static const char *const directories[] = {".", "../../cuda_cupti/lib", "../extras/CUPTI/lib64",
                                              "../../../extras/CUPTI/lib64"};
    char name[32];
    struct loaded runtime;
    void *library = NULL;

    snprintf(name, sizeof name, "libcudart.so.%d", major);
    if (!find_loaded(&runtime, name))
        return NULL;
    cut_last_part(runtime.path);
    for (size_t i = 0; !library && i < COUNT_OF(directories); i++)
        library = open_first_match(runtime.path, directories[i], major);
    return library;
}

/* A virtual environment's interpreter is a link, so the name that it was run by says more than
 * /proc/self/exe does. */
static void *open_in_environment(int major)
{
    char started_as[1024], program[1024] = "", user[1024];
    const char *home = environment_value(environ, "HOME");

    snprintf(started_as, sizeof started_as, "%s", (const char *)getauxval(AT_EXECFN));
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        *program = '\0';
    for (int level = 0; level < 2; level++) {
        cut_last_part(started_as);
        cut_last_part(program);
    }
    snprintf(user, sizeof user, "%s/.local", home ? home : "");

    const char *prefixes[] = {started_as, environment_value(environ, "VIRTUAL_ENV"),
                              environment_value(environ, "CONDA_PREFIX"), program, user};
    void *library = NULL;
    for (size_t i = 0; !library && i < COUNT_OF(prefixes); i++)
        library = open_under_prefix(prefixes[i], major);
    return library;
}

static void *open_on_library_path(int major)
{
    const char *list = environment_value(environ, "LD_LIBRARY_PATH");
    void *library = NULL;

    for (; list && *list && !library; list += strspn(list, ":")) {
        char directory[1024];
        size_t length = strcspn(list, ":");
        snprintf(directory, sizeof directory, "%.*s", (int)length, list);
        library = open_first_match(directory, ".", major);
        list += length;
    }
    return library;
}

static void *open_in_toolkit(int major)
{
    const char *prefixes[] = {environment_value(environ, "CUDA_HOME"),
                              environment_value(environ, "CUDA_PATH"), "/usr/local/cuda",
                              "/usr/local/cuda-*", "/opt/cuda"};
    char name[32];

    snprintf(name, sizeof name, "libcupti.so.%d", major);
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; !library && i < COUNT_OF(prefixes); i++)
        library = open_under_prefix(prefixes[i], major);
    return library;
}

static void *search(int newest_major)
{
    static void *(*const places[])(int) = {open_beside_runtime, open_in_environment,
                                           open_on_library_path, open_in_toolkit};
    void *library = NULL;

    for (size_t place = 0; !library && place < COUNT_OF(places); place++)
        for (int major = newest_major; !library && major >= OLDEST_MAJOR; major--)
            library = places[place](major);
    return library;
}

static int read_driver_version(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    CUresult (*get_version)(int *) = driver ? dlsym(driver, "cuDriverGetVersion") : NULL;
    int version = 0;

    if (get_version)
        get_version(&version);
    return version;
}

/* Versions count 18 to 27 through CUDA 12, and from 130000 on. */
static int major_of(uint32_t version)
{
    return version >= 130000 ? (int)(version / 10000) : version >= FIRST_VERSION_OF_12 ? 12 : 11;
}

static bool bind_functions(void *library, int driver_major, char *why_not, size_t size)
{
    const char *missing = NULL;
    struct link_map *map;

    dlinfo(library, RTLD_DI_LINKMAP, &map);
#define AS_LOOKUP(name) missing = (cupti.name = dlsym(library, #name)) ? missing : #name;
    CUPTI_FUNCTIONS(AS_LOOKUP)
    cupti.cuptiGetDeviceId = dlsym(library, "cuptiGetDeviceId");
    if (missing || cupti.cuptiGetVersion(&cupti.version) != CUPTI_SUCCESS) {
        snprintf(why_not, size,
                 "%s is not a usable libcupti: it lacks %s. Name another with --cupti", map->l_name,
                 missing ? missing : "a version");
        return false;
    }

    int major = major_of(cupti.version);
    if (major < OLDEST_MAJOR || major > NEWEST_MAJOR)
        snprintf(why_not, size,
                 "%s is too %s: it is CUDA %d's, and cutrace reads the records of CUDA %d and %d. "
                 "Name another with --cupti",
                 map->l_name, major < OLDEST_MAJOR ? "old" : "new", major, OLDEST_MAJOR,
                 NEWEST_MAJOR);
    else if (major > driver_major)
        snprintf(why_not, size,
                 "%s is too new: it is CUDA %d's, and the driver runs only CUDA %d. Update the "
                 "driver, or name an older libcupti with --cupti",
                 map->l_name, major, driver_major);
    else
        return true;
    return false;
}

bool cupti_load(char *why_not, size_t size)
{
    const char *chosen = settings.options.cupti;
    struct loaded loaded;

    cupti.driver_version = read_driver_version();
    int driver_major = cupti.driver_version ? cupti.driver_version / 1000 : NEWEST_MAJOR;
    int major = driver_major < NEWEST_MAJOR ? driver_major : NEWEST_MAJOR;
    if (!*chosen && find_loaded(&loaded, "libcupti"))
        chosen = loaded.path;

    void *library = *chosen ? dlopen(chosen, RTLD_NOW | RTLD_LOCAL) : search(major);
    if (!library && *chosen)
        snprintf(why_not, size, "libcupti could not be loaded: %s. Check --cupti", dlerror());
    else if (major < OLDEST_MAJOR)
        snprintf(why_not, size, "the driver runs only CUDA %d. Update it to 525 or later", major);
    else if (!library)
        snprintf(
            why_not, size,
            "no libcupti for CUDA %d was found. Run `pip install nvidia-cuda-cupti%s`, or name "
            "one with --cupti",
            major, major == 12 ? "-cu12" : "");

    bool usable = library && bind_functions(library, driver_major, why_not, size);
    dlerror();
    return usable;
}

const char *cupti_error_name(CUptiResult result)
{
    const char *name = NULL;

    cupti.cuptiGetResultString(result, &name);
    return name ? name : "an unknown error";
}
