#include "kineto_collective.h"

#include <string.h>

#include "kineto_event.h"

#define ANNOTATION_PREFIX "nccl:"

static struct collective_row from_metadata(struct capture *capture,
                                           const struct kineto_record *record)
{
    return (struct collective_row){
        .kind = kineto_string(capture, record, FIELD_COLLECTIVE),
        .element_type = kineto_string(capture, record, FIELD_ELEMENT_TYPE),
        .elements_in = kineto_amount(record, FIELD_ELEMENTS_IN),
        .elements_out = kineto_amount(record, FIELD_ELEMENTS_OUT),
        .group = kineto_string(capture, record, FIELD_GROUP),
        .group_size = kineto_amount(record, FIELD_GROUP_SIZE),
        .group_ranks = kineto_string(capture, record, FIELD_GROUP_RANKS),
    };
}

/* The elements of a single tensor, "[[65536,384]]"; otherwise 0. */
static int64_t count_elements(const char *dims)
{
    int64_t count = 1;
    char *end;

    if (!g_str_has_prefix(dims, "[["))
        return 0;
    for (dims++; *dims == '[' || *dims == ','; dims = end)
        if (__builtin_mul_overflow(count, g_ascii_strtoll(dims + 1, &end, 10), &count))
            return 0;
    return strcmp(dims, "]]") == 0 ? capture_amount(count) : 0;
}

/* From a single input's C++ type to the name that the metadata would have used. */
static const char *element_type(const char *types)
{
    static const char *const names[][2] = {
        {"[\"float\"]", "Float"},      {"[\"double\"]", "Double"},
        {"[\"c10::Half\"]", "Half"},   {"[\"c10::BFloat16\"]", "BFloat16"},
        {"[\"int\"]", "Int"},          {"[\"long int\"]", "Long"},
        {"[\"long\"]", "Long"},        {"[\"unsigned char\"]", "Byte"},
        {"[\"signed char\"]", "Char"}, {"[\"bool\"]", "Bool"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (strcmp(types, names[i][0]) == 0)
            return names[i][1];
    return NULL;
}

/* Before there was metadata, a range such as "nccl:all_reduce" had the tensor as its input. */
static struct collective_row from_annotation(struct catalog *catalog,
                                             const struct kineto_record *record)
{
    g_autoptr(GString) kind =
        g_string_new(record_text(record, FIELD_NAME) + strlen(ANNOTATION_PREFIX));

    g_string_truncate(kind, strcspn(kind->str, " ")); /* "send 0->1" */
    g_string_replace(kind, "all_reduce", "allreduce", 1);
    g_string_replace(kind, "all_gather", "allgather", 1);
    return (struct collective_row){
        .kind = catalog_string(catalog, kind->str, -1),
        .element_type =
            catalog_string(catalog, element_type(record_text(record, FIELD_INPUT_TYPES)), -1),
        .elements_in = count_elements(record_text(record, FIELD_INPUT_DIMS)),
    };
}

collective_id kineto_collective(struct capture *capture, const struct kineto_record *record)
{
    struct collective_row collective;

    if (record_has(record, FIELD_COLLECTIVE))
        collective = from_metadata(capture, record);
    else if (g_str_has_prefix(record_text(record, FIELD_NAME), ANNOTATION_PREFIX))
        collective = from_annotation(capture->catalog, record);
    else
        return 0;
    return catalog_intern(capture->catalog, TABLE_COLLECTIVE, &collective);
}
