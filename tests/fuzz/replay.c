/* Runs a fuzz target once on each file that is named, where there is no libFuzzer. */
#include "fuzz.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        g_autoptr(GError) error = NULL;
        g_autofree char *input = NULL;
        size_t size;

        g_printerr("Running: %s\n", argv[i]);
        g_file_get_contents(argv[i], &input, &size, &error);
        g_assert_no_error(error);
        LLVMFuzzerTestOneInput((const uint8_t *)input, size);
    }
    return 0;
}
