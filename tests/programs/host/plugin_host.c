/* plugin_host LIBRARY: a C program that knows nothing of CUDA or C++, and calls the library's
 * `run`. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;

    printf("CUDA is %s\n", dlsym(RTLD_DEFAULT, "cudaMalloc") ? "global" : "not global");
    if (!library)
        return 1;
    ((void (*)(void))dlsym(library, "run"))();
    return 0;
}
