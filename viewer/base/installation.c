#include "base/installation.h"

char *installation_library(GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", error);
    g_autofree char *directory = self ? g_path_get_dirname(self) : NULL;
    g_autofree char *library = self ? g_build_filename(directory, "libtrace.so", NULL) : NULL;

    if (!library || g_file_test(library, G_FILE_TEST_EXISTS))
        return g_steal_pointer(&library);
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_NOENT,
                "%s is missing: this cutrace was built without CUDA's headers and only reads "
                "traces. Build it with scripts/setup to record",
                library);
    return NULL;
}
