#include "cupti_search.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "options/options.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum {
    FIRST_VERSION_OF_12 = 18,
    DIRECTORY_SIZE = 1024 /* less than PATH_MAX, since this may run on a small stack */
};

/* Writes the directory that is `levels` above `path`. */
static char *ancestor(char directory[DIRECTORY_SIZE], const char *path, int levels)
{
    snprintf(directory, DIRECTORY_SIZE, "%s", path ? path : "");
    while (levels--) {
        char *slash = strrchr(directory, '/');
        *(slash ? slash : directory) = '\0';
    }
    return directory;
}

static void *open_first_match(const char *root, const char *directory, int major)
{
    char pattern[PATH_MAX];
    void *library = NULL;
    glob_t found;

    snprintf(pattern, sizeof pattern, "%s/%s/libcupti.so.%d", root, directory, major);
    if (!*root || glob(pattern, 0, NULL, &found) != 0)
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

static void *open_beside_runtime(const struct cupti_clues *clues, int major)
{
    static const char *const directories[] = {".", "../../cuda_cupti/lib", "../extras/CUPTI/lib64",
                                              "../../../extras/CUPTI/lib64"};
    char beside[DIRECTORY_SIZE];
    void *library = NULL;

    ancestor(beside, clues->runtimes[major - OLDEST_CUDA_MAJOR], 1);
    for (size_t i = 0; !library && i < COUNT_OF(directories); i++)
        library = open_first_match(beside, directories[i], major);
    return library;
}

/* A virtual environment's interpreter is a link, so the name that it was run by says more than
 * /proc/self/exe does. */
static void *open_in_environment(const struct cupti_clues *clues, int major)
{
    char started_in[DIRECTORY_SIZE], installed_in[DIRECTORY_SIZE], user[DIRECTORY_SIZE];
    const char *home = environment_value(clues->environment, "HOME");
    const char *prefixes[] = {ancestor(started_in, clues->started_as, 2),
                              environment_value(clues->environment, "VIRTUAL_ENV"),
                              environment_value(clues->environment, "CONDA_PREFIX"),
                              ancestor(installed_in, clues->executable, 2), user};
    void *library = NULL;

    snprintf(user, sizeof user, "%s/.local", home ? home : "");
    for (size_t i = 0; !library && i < COUNT_OF(prefixes); i++)
        library = open_under_prefix(prefixes[i], major);
    return library;
}

static void *open_on_library_path(const struct cupti_clues *clues, int major)
{
    const char *list = environment_value(clues->environment, "LD_LIBRARY_PATH");
    void *library = NULL;

    for (; list && *list && !library; list += strspn(list, ":")) {
        char directory[DIRECTORY_SIZE];
        size_t length = strcspn(list, ":");
        snprintf(directory, sizeof directory, "%.*s", (int)length, list);
        library = open_first_match(directory, ".", major);
        list += length;
    }
    return library;
}

static void *open_in_toolkit(const struct cupti_clues *clues, int major)
{
    const char *prefixes[] = {environment_value(clues->environment, "CUDA_HOME"),
                              environment_value(clues->environment, "CUDA_PATH"), "/usr/local/cuda",
                              "/usr/local/cuda-*", "/opt/cuda"};
    char name[32];

    snprintf(name, sizeof name, "libcupti.so.%d", major);
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; !library && i < COUNT_OF(prefixes); i++)
        library = open_under_prefix(prefixes[i], major);
    return library;
}

static void *search(const struct cupti_clues *clues, int newest_major)
{
    static void *(*const places[])(const struct cupti_clues *, int) = {
        open_beside_runtime, open_in_environment, open_on_library_path, open_in_toolkit};
    void *library = NULL;

    for (size_t place = 0; !library && place < COUNT_OF(places); place++)
        for (int major = newest_major; !library && major >= OLDEST_CUDA_MAJOR; major--)
            library = places[place](clues, major);
    return library;
}

int driver_version_of(void *driver)
{
    int (*get_version)(int *) = driver ? dlsym(driver, "cuDriverGetVersion") : NULL;
    int version = 0;

    if (get_version)
        get_version(&version);
    return version;
}

/* Versions count 18 to 27 through CUDA 12, and from 130000 on. */
int cupti_major(uint32_t version)
{
    return version >= 130000 ? (int)(version / 10000) : version >= FIRST_VERSION_OF_12 ? 12 : 11;
}

const char *library_path(void *library)
{
    struct link_map *map;

    return dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
}

/* What the library lacks, or NULL. */
static const char *find_lack(void *library, uint32_t *version)
{
#define AS_NAME(name) #name,
    static const char *const needed[] = {CUPTI_FUNCTIONS(AS_NAME)};
    int (*get_version)(uint32_t *) = dlsym(library, "cuptiGetVersion");

    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (!dlsym(library, needed[i]))
            return needed[i];
    return get_version(version) == 0 ? NULL : "a version";
}

static bool is_usable(void *library, int driver_major, uint32_t *version, char *why_not,
                      size_t size)
{
    const char *path = library_path(library), *lack = find_lack(library, version);
    int major = cupti_major(*version);

    if (lack)
        snprintf(why_not, size,
                 "%s is not a usable libcupti: it lacks %s. Name another with --cupti", path, lack);
    else if (major < OLDEST_CUDA_MAJOR || major > NEWEST_CUDA_MAJOR)
        snprintf(why_not, size,
                 "%s is too %s: it is CUDA %d's, and cutrace reads the records of CUDA %d and %d. "
                 "Name another with --cupti",
                 path, major < OLDEST_CUDA_MAJOR ? "old" : "new", major, OLDEST_CUDA_MAJOR,
                 NEWEST_CUDA_MAJOR);
    else if (major > driver_major)
        snprintf(why_not, size,
                 "%s is too new: it is CUDA %d's, and the driver runs only CUDA %d. Update the "
                 "driver, or name an older libcupti with --cupti",
                 path, major, driver_major);
    else
        return true;
    return false;
}

void *cupti_search(const struct cupti_clues *clues, uint32_t *version, char *why_not, size_t size)
{
    int driver_major = clues->driver_version ? clues->driver_version / 1000 : NEWEST_CUDA_MAJOR;
    int major = driver_major < NEWEST_CUDA_MAJOR ? driver_major : NEWEST_CUDA_MAJOR;
    bool is_chosen = clues->chosen && *clues->chosen;
    void *library = is_chosen ? dlopen(clues->chosen, RTLD_NOW | RTLD_LOCAL) : search(clues, major);

    *version = 0;
    if (!library && is_chosen)
        snprintf(why_not, size, "libcupti could not be loaded: %s. Check --cupti", dlerror());
    else if (major < OLDEST_CUDA_MAJOR)
        snprintf(why_not, size, "the driver runs only CUDA %d. Update it to 525 or later", major);
    else if (!library)
        snprintf(
            why_not, size,
            "no libcupti for CUDA %d was found. Run `pip install nvidia-cuda-cupti%s`, or name "
            "one with --cupti",
            major, major == 12 ? "-cu12" : "");
    return library && is_usable(library, driver_major, version, why_not, size) ? library : NULL;
}
