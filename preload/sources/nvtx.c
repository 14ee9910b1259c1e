/* NVTX's injection interface. Every library that uses NVTX has its own copy of it, and each calls
 * InitializeInjectionNvtx2() at its first use. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdlib.h>

#include <wchar.h>

#include "environment.h"
#include "send.h"

/* Domains and registered strings. Equal texts get one handle, which is the address of a struct
 * text.
 *
 * NVTX has no way to free a string, and XLA registers the whole text of every instruction, for
 * payloads that we do not read. So past one limit long strings are cut, and past another new ones
 * share a name. */
enum {
    HANDLE_BUCKETS = 1 << 16,
    WHOLE_STRING_BYTES = 8 << 20,
    CUT_LENGTH = 256,
    STRING_BYTES = 128 << 20,
    DOMAIN_BYTES = STRING_BYTES + (1 << 20)
};

struct handle {
    struct text text;
    struct handle *next;
    char bytes[];
};

static struct text other = {"(other)", sizeof "(other)" - 1, UINT64_C(0x07e307e307e307e3)};

static struct handle *find_handle(struct handle *handle, const struct text *text)
{
    while (handle && handle->text.hash != text->hash)
        handle = handle->next;
    return handle;
}

/* A text that is cut keeps its hash, and so stays distinct. */
static struct handle *new_handle(struct text text, size_t limit)
{
    static _Atomic size_t bytes_used;
    bool is_cut = bytes_used > WHOLE_STRING_BYTES && text.length > CUT_LENGTH;
    size_t length = is_cut ? CUT_LENGTH : text.length, size = sizeof(struct handle) + length + 1;
    int saved_errno = errno;
    struct handle *handle = bytes_used + size <= limit ? calloc(1, size) : NULL;

    errno = saved_errno;
    if (!handle)
        return NULL;
    bytes_used += size;
    handle->text = (struct text){memcpy(handle->bytes, text.bytes, length), length, text.hash};
    if (is_cut)
        memset(handle->bytes + length - 3, '.', 3);
    return handle;
}

static void *intern(const char *bytes, size_t limit)
{
    static _Atomic(struct handle *) buckets[HANDLE_BUCKETS];
    struct text text = text_of(bytes ? bytes : "");
    _Atomic(struct handle *) *bucket = &buckets[text.hash % HANDLE_BUCKETS];
    struct handle *first = *bucket, *found = find_handle(first, &text);

    if (found)
        return found;

    struct handle *fresh = new_handle(text, limit);
    if (!fresh) {
        static _Atomic bool said;
        if (!atomic_exchange(&said, true))
            send_note(
                NULL, REPORT_WARNING,
                "The program registered over 128 MiB of NVTX strings; later ones are (other).");
        return &other;
    }
    do
        fresh->next = first;
    while (!atomic_compare_exchange_weak(bucket, &first, fresh) &&
           !(found = find_handle(first, &text)));
    if (found)
        free(fresh);
    return found ? found : fresh;
}

/* Wide names are cut here, since they are converted on the stack. */
struct narrowed {
    char bytes[4096];
};

/* To UTF-8, whatever the locale. What is no character comes out invalid, and is repaired later. */
static const char *narrow(const wchar_t *wide, struct narrowed *into)
{
    char *out = into->bytes;

    for (; wide && *wide && out + 4 < into->bytes + sizeof into->bytes; wide++) {
        uint32_t code = (uint32_t)*wide;
        int extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        *out++ = (char)(extra ? 0xff80 >> extra | code >> 6 * extra : code);
        while (extra-- > 0)
            *out++ = (char)(0x80 | (code >> 6 * extra & 0x3f));
    }
    *out = '\0';
    return into->bytes;
}

static struct text message_of(const nvtxEventAttributes_t *event, struct narrowed *scratch)
{
    int type = event && event->size >= sizeof *event ? event->messageType : NVTX_MESSAGE_UNKNOWN;

    if (type == NVTX_MESSAGE_TYPE_REGISTERED && event->message.registered)
        return *(const struct text *)event->message.registered;
    if (type == NVTX_MESSAGE_TYPE_UNICODE)
        return text_of(narrow(event->message.unicode, scratch));
    return text_of(type == NVTX_MESSAGE_TYPE_ASCII ? event->message.ascii : NULL);
}

/* The four ways to name a mark, a start or a push. */
#define NAMED_FORMS(type, verb, result)                                                      \
    static type domain_##verb(const struct text *domain, const nvtxEventAttributes_t *event) \
    {                                                                                        \
        struct narrowed scratch;                                                             \
        struct text name = message_of(event, &scratch);                                      \
        result range_##verb(domain, &name);                                                  \
    }                                                                                        \
    static type verb##_event(const nvtxEventAttributes_t *event)                             \
    {                                                                                        \
        result domain_##verb(NULL, event);                                                   \
    }                                                                                        \
    static type verb##_ascii(const char *message)                                            \
    {                                                                                        \
        struct text name = text_of(message);                                                 \
        result range_##verb(NULL, &name);                                                    \
    }                                                                                        \
    static type verb##_wide(const wchar_t *message)                                          \
    {                                                                                        \
        struct narrowed scratch;                                                             \
        result verb##_ascii(narrow(message, &scratch));                                      \
    }

NAMED_FORMS(void, mark, )
NAMED_FORMS(nvtxRangeId_t, start, return )
NAMED_FORMS(int, push, return )

static int push_in_domain(const struct text *domain, const nvtxEventAttributes_t *event)
{
    struct narrowed scratch;
    struct text name = message_of(event, &scratch);
    int level = range_push(domain, &name);

    if (nccl_owns(domain) && name.length)
        nccl_pushed(name.bytes, event);
    return level;
}

static int pop_in_domain(const struct text *domain)
{
    int level = range_pop(domain);

    if (nccl_owns(domain) && level == 0)
        nccl_returned();
    return level;
}

static int pop(void)
{
    return range_pop(NULL);
}

static void domain_end(const struct text *domain, nvtxRangeId_t id)
{
    (void)domain;
    range_end(id);
}

static void name_thread_ascii(uint32_t id, const char *name)
{
    struct thread *thread = name ? thread_enter(NEED_RING) : NULL;

    if (thread) {
        /* Programs pass a truncated pthread_self() about as often as a kernel thread id. */
        send_thread_name(thread, id == (uint32_t)pthread_self() ? thread->id : (int32_t)id, name);
        thread_leave(thread);
    }
}

static void name_thread_wide(uint32_t id, const wchar_t *name)
{
    struct narrowed scratch;
    name_thread_ascii(id, narrow(name, &scratch));
}

static void *create_domain_ascii(const char *name)
{
    struct text *domain = intern(name, DOMAIN_BYTES);

    if (strcmp(domain->bytes, "NCCL") == 0)
        nccl_domain = domain;
    return domain;
}

static void *create_domain_wide(const wchar_t *name)
{
    struct narrowed scratch;
    return create_domain_ascii(narrow(name, &scratch));
}

static void *register_ascii(const struct text *domain, const char *string)
{
    (void)domain;
    return intern(string, STRING_BYTES);
}

static void *register_wide(const struct text *domain, const wchar_t *string)
{
    struct narrowed scratch;
    return register_ascii(domain, narrow(string, &scratch));
}

#define HOOK(module, id, function)                                                        \
    {                                                                                     \
        NVTX_CB_MODULE_##module, NVTX_CBID_##module##_##id, (NvtxFunctionPointer)function \
    }

static const struct hook {
    NvtxCallbackModule module;
    unsigned id;
    NvtxFunctionPointer function;
} hooks[] = {
    HOOK(CORE, MarkEx, mark_event),
    HOOK(CORE, MarkA, mark_ascii),
    HOOK(CORE, MarkW, mark_wide),
    HOOK(CORE, RangeStartEx, start_event),
    HOOK(CORE, RangeStartA, start_ascii),
    HOOK(CORE, RangeStartW, start_wide),
    HOOK(CORE, RangeEnd, range_end),
    HOOK(CORE, RangePushEx, push_event),
    HOOK(CORE, RangePushA, push_ascii),
    HOOK(CORE, RangePushW, push_wide),
    HOOK(CORE, RangePop, pop),
    HOOK(CORE, NameOsThreadA, name_thread_ascii),
    HOOK(CORE, NameOsThreadW, name_thread_wide),
    HOOK(CORE2, DomainMarkEx, domain_mark),
    HOOK(CORE2, DomainRangeStartEx, domain_start),
    HOOK(CORE2, DomainRangeEnd, domain_end),
    HOOK(CORE2, DomainRangePushEx, push_in_domain),
    HOOK(CORE2, DomainRangePop, pop_in_domain),
    HOOK(CORE2, DomainRegisterStringA, register_ascii),
    HOOK(CORE2, DomainRegisterStringW, register_wide),
    HOOK(CORE2, DomainCreateA, create_domain_ascii),
    HOOK(CORE2, DomainCreateW, create_domain_wide),
};

EXPORT int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table);

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table)
{
    const NvtxExportTableCallbacks *callbacks = get_export_table(NVTX_ETID_CALLBACKS);

    environment_prepare();
    if (!callbacks)
        return 0;
    for (const struct hook *hook = hooks; hook < hooks + COUNT_OF(hooks); hook++) {
        NvtxFunctionTable table;
        unsigned size;
        if (callbacks->GetModuleFunctionTable(hook->module, &table, &size) && hook->id < size &&
            table[hook->id])
            *table[hook->id] = hook->function;
    }
    return 1;
}
