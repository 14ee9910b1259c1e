#include "analysis/attribution/library.h"

#include <fnmatch.h>
#include <string.h>

#include "base/signature.h"

/* Where binaries and headers are installed. /usr/src and /opt at large hold users' programs too. */
static const char *const installed_paths[] = {"/lib/*",
                                              "/lib64/*",
                                              "/usr/lib/*",
                                              "/usr/lib64/*",
                                              "/usr/include/*",
                                              "/usr/local/lib/*",
                                              "/usr/local/lib64/*",
                                              "/usr/local/include/*",
                                              "/usr/local/cuda*",
                                              "/opt/cuda*",
                                              "/opt/nvidia/*",
                                              "/opt/hpcx/*",
                                              "/opt/rh/*",
                                              "/nix/store/*",
                                              "*conda*/lib/*",
                                              "*/envs/*/lib/*",
                                              "*/miniforge*/lib/*",
                                              "*/targets/*-linux/*",
                                              "*/include/c++/*",
                                              "*/include/crt/*",
                                              "*/include/cccl/*",
                                              "*/include/thrust/*",
                                              "*/include/cub/*",
                                              "*/torchinductor_*/*",
                                              "*/.triton/*",
                                              NULL};

/* Binaries that are libraries wherever they lie. */
static const char *const library_binaries[] = {"libcublas*",
                                               "libcudnn*",
                                               "libcufft*",
                                               "libcurand*",
                                               "libcusolver*",
                                               "libcusparse*",
                                               "libcutensor*",
                                               "libnccl*",
                                               "libnvinfer*",
                                               "libtorch*",
                                               "libc10*",
                                               "libstdc++*",
                                               "libc.so*",
                                               "libgomp*",
                                               "libffi*",
                                               "libpython*",
                                               "python",
                                               "python[23]*",
                                               "ld-linux*",
                                               "linux-vdso*",
                                               "__triton_launcher*",
                                               NULL};

/* PyTorch's profiler strips sys.path from file names, so only a package's name gives it away. */
static const char *const known_packages[] = {"accelerate",
                                             "apex",
                                             "bitsandbytes",
                                             "cupy",
                                             "datasets",
                                             "deepspeed",
                                             "diffusers",
                                             "einops",
                                             "fairscale",
                                             "fbgemm_gpu",
                                             "flash_attn",
                                             "flashinfer",
                                             "functorch",
                                             "jax",
                                             "lightning",
                                             "lightning_fabric",
                                             "numpy",
                                             "peft",
                                             "pytorch_lightning",
                                             "ray",
                                             "sgl_kernel",
                                             "sglang",
                                             "timm",
                                             "torch",
                                             "torchaudio",
                                             "torchrec",
                                             "torchvision",
                                             "tqdm",
                                             "transformer_engine",
                                             "transformers",
                                             "triton",
                                             "vllm",
                                             "xformers",
                                             NULL};

static const char *const standard_modules[] = {"_weakrefset.py",
                                               "abc.py",
                                               "asyncio",
                                               "collections",
                                               "concurrent",
                                               "contextlib.py",
                                               "copy.py",
                                               "ctypes",
                                               "dataclasses.py",
                                               "enum.py",
                                               "functools.py",
                                               "importlib",
                                               "inspect.py",
                                               "logging",
                                               "multiprocessing",
                                               "os.py",
                                               "pathlib.py",
                                               "random.py",
                                               "re",
                                               "socket.py",
                                               "subprocess.py",
                                               "warnings.py",
                                               "queue.py",
                                               "runpy.py",
                                               "selectors.py",
                                               "threading.py",
                                               "typing.py",
                                               "unittest",
                                               "weakref.py",
                                               NULL};

bool matches_any_glob(const char *const *globs, const char *text)
{
    for (; text && *globs; globs++)
        if (fnmatch(*globs, text, 0) == 0)
            return true;
    return false;
}

static bool is_chosen(char *const *patterns, const char *path)
{
    for (; path && *patterns; patterns++)
        if (strstr(path, *patterns) || fnmatch(*patterns, path, 0) == 0 ||
            fnmatch(*patterns, path_last_part(path), 0) == 0)
            return true;
    return false;
}

/* "torch" for ".../site-packages/torch/nn/module.py"; NULL for a path in no such folder. */
static char *installed_package(const char *path)
{
    const char *site = path ? g_strrstr(path, "site-packages/") : NULL;

    if (path && !site)
        site = g_strrstr(path, "dist-packages/");
    if (!site)
        return NULL;
    site = strchr(site, '/') + 1;
    return g_strndup(site, strcspn(site, "/."));
}

/* Wherever TORCHINDUCTOR_CACHE_DIR puts them, its files are named for a key, "c" and 51 digits of
 * base 32, in a folder named for the first two digits: "ab/cab...py". */
static bool is_in_inductor_cache(const char *path)
{
    const size_t key_length = 52;
    const char *name = path ? path_last_part(path) : NULL;

    return name && name - path >= 3 && name[0] == 'c' &&
           strspn(name, "abcdefghijklmnopqrstuvwxyz234567") == key_length &&
           strncmp(name - 3, name + 1, 2) == 0;
}

bool is_generated_code(const struct shown_frame *frame)
{
    if (!frame->file)
        return false;
    return g_str_has_prefix(frame->file, "<eval_with_key>") || is_in_inductor_cache(frame->file) ||
           strstr(frame->file, "/torchinductor_") || strstr(frame->file, "/torch_compile_cache/") ||
           (g_str_equal(frame->file, "<string>") && g_str_equal(frame->name, "launcher"));
}

static char *python_library(const struct shown_frame *frame, bool imported)
{
    const char *file = frame->file;

    if (!file || g_str_has_prefix(file, "<frozen "))
        return g_strdup("python");

    char *package = installed_package(file);
    if (package)
        return package;
    if (fnmatch("*/lib*/python[23].[0-9]*/*", file, 0) == 0)
        return g_strdup("python");
    if (is_generated_code(frame))
        return g_strdup("torch");
    if (!imported)
        return NULL;

    g_autofree char *first = g_strndup(file, strcspn(file, "/"));
    if (g_strv_contains(known_packages, first))
        return g_steal_pointer(&first);
    return g_strv_contains(standard_modules, first) ? g_strdup("python") : NULL;
}

/* "libcublas" for "/usr/lib/libcublas.so.13". */
static char *stem(const char *path)
{
    const char *name = path_last_part(path);
    return g_strndup(name, strcspn(name, "."));
}

static char *native_library(const struct shown_frame *frame)
{
    static const char *const namespaces[] = {"std", "__gnu_cxx", "thrust", "cub", NULL};
    char *package = installed_package(frame->module);

    if (package)
        return package;
    if (is_in_inductor_cache(frame->module))
        return g_strdup("torch");
    if (frame->module && (matches_any_glob(installed_paths, frame->module) ||
                          matches_any_glob(library_binaries, path_last_part(frame->module))))
        return stem(frame->module);

    /* What is left is compiled into the user's own binary. */
    g_autofree char *base = name_base(frame->name);
    base[strcspn(base, ":")] = '\0';
    if (strstr(frame->name, "::") && g_strv_contains(namespaces, base))
        return g_strdup(base[0] == '_' ? "std" : base);
    if (frame->file && strstr(frame->file, "/include/c++/"))
        return g_strdup("std");
    package = installed_package(frame->file);
    if (package)
        return package;
    if (matches_any_glob(installed_paths, frame->file))
        return stem(frame->file);
    return frame->module || frame->file ? NULL : g_strdup("unknown");
}

char *library_of_frame(const struct shown_frame *frame, char *const *patterns, bool imported)
{
    if (patterns && (is_chosen(patterns, frame->file) || is_chosen(patterns, frame->module)))
        return NULL;

    char *library =
        frame->kind == SHOWN_PYTHON ? python_library(frame, imported) : native_library(frame);
    if (library || !patterns)
        return library;
    return stem(frame->module ? frame->module : frame->file);
}
