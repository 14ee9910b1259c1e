/* usage: python_host LIBPYTHON SCRIPT
 * Embeds an interpreter that it opens late, and calls CUDA in each phase of its life. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdio.h>

static void launch(long tag)
{
    cudaMemsetAsync(NULL, 0, tag, NULL);
}

int main(int count, char **arguments)
{
    launch(1001);

    void *library = count == 3 ? dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
    if (!library) {
        fprintf(stderr, "python_host: %s\n", count == 3 ? dlerror() : "wrong usage");
        return 2;
    }

    void (*initialize)(void) = dlsym(library, "Py_Initialize");
    int (*run)(const char *) = dlsym(library, "PyRun_SimpleString");
    int (*finalize)(void) = dlsym(library, "Py_FinalizeEx");

    launch(1002);
    initialize();
    launch(1003);
    if (run(arguments[2]) || finalize())
        return 1;
    launch(1004);
    dlclose(library);
    launch(1005);
    return 0;
}
