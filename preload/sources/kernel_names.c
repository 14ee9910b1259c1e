#include "kernel_names.h"

#include <sys/mman.h>

enum {
    BUCKETS = 1 << 14,
    MAX_ENTRIES = 1 << 19
};

/* A kernel or a binary. Entries are never freed, but one is used again when its key is. */
struct kernel_entry {
    const void *key;
    struct kernel_entry *next;
    _Atomic(struct kernel_entry *) binary; /* a kernel's; stored after its name */
    struct runtime *runtime;               /* a binary's */
    /* A binary's counts its unregistrations. A kernel's is what that was when it was added. */
    _Atomic uint32_t generation;
    _Atomic bool hashed;
    struct text name;
};

static _Atomic(struct kernel_entry *) buckets[BUCKETS];
static _Atomic(struct kernel_entry *) entries;
static _Atomic size_t entries_used;

static _Atomic(struct kernel_entry *) *bucket_of(const void *key)
{
    return &buckets[(uintptr_t)key * UINT64_C(0x9e3779b97f4a7c15) >> 50];
}

static inline struct kernel_entry *find(const void *key)
{
    struct kernel_entry *entry = atomic_load_explicit(bucket_of(key), memory_order_acquire);

    while (entry && entry->key != key)
        entry = entry->next;
    return entry;
}

static struct kernel_entry *allocate(void)
{
    const size_t size = MAX_ENTRIES * sizeof(struct kernel_entry);
    struct kernel_entry *expected = NULL;

    if (!entries) {
        void *fresh = mmap(NULL, size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (fresh == MAP_FAILED)
            return NULL;
        if (!atomic_compare_exchange_strong(&entries, &expected, fresh))
            munmap(fresh, size);
    }

    size_t index = entries_used++;
    return index < MAX_ENTRIES ? &entries[index] : NULL;
}

static struct kernel_entry *find_or_add(const void *key)
{
    struct kernel_entry *entry = find(key);

    if (entry || !key || !(entry = allocate()))
        return entry;
    entry->key = key;
    entry->next = *bucket_of(key);
    while (!atomic_compare_exchange_weak(bucket_of(key), &entry->next, entry))
        ;
    return entry;
}

static void name_entry(const void *key, struct kernel_entry *binary, const char *name)
{
    struct kernel_entry *kernel = binary ? find_or_add(key) : NULL;

    if (!kernel || (kernel->binary == binary && kernel->generation == binary->generation))
        return;
    kernel->name.bytes = name;
    kernel->hashed = false;
    kernel->binary = binary;
    kernel->generation = binary->generation;
}

void kernel_names_add(const void *binary, struct runtime *runtime, const void *function,
                      const char *name)
{
    struct kernel_entry *entry = find_or_add(binary);

    if (entry)
        entry->runtime = runtime;
    name_entry(function, entry, name);
}

static inline bool is_live(const struct kernel_entry *kernel)
{
    return kernel && kernel->binary && kernel->generation == kernel->binary->generation;
}

void kernel_names_add_handle(const void *handle, const void *function)
{
    const struct kernel_entry *kernel = find(function);

    if (is_live(kernel))
        name_entry(handle, kernel->binary, kernel->name.bytes);
}

struct runtime *kernel_names_drop_binary(const void *binary)
{
    struct kernel_entry *entry = find(binary);

    if (!entry)
        return NULL;

    struct runtime *runtime = entry->runtime;
    entry->runtime = NULL;
    entry->generation++;
    return runtime;
}

static inline bool is_stand_in(const void *handle)
{
    const struct kernel_entry *first = atomic_load_explicit(&entries, memory_order_relaxed);
    return first && (uintptr_t)handle - (uintptr_t)first < MAX_ENTRIES * sizeof *first;
}

HOT const struct text *kernel_name(const void *key)
{
    struct kernel_entry *kernel = is_stand_in(key) ? (struct kernel_entry *)key : find(key);

    if (!is_live(kernel))
        return NULL;
    /* Most of a framework's kernels never run, so their names are not read until one does. */
    if (unlikely(!kernel->hashed)) {
        kernel->name = text_of(kernel->name.bytes);
        kernel->hashed = true;
    }
    return &kernel->name;
}

void *kernel_names_stand_in(const void *function)
{
    return find(function);
}

HOT void *kernel_names_real_handle(void *handle)
{
    return is_stand_in(handle) ? NULL : handle;
}
