#include <stdlib.h>

#include "commands/flame/flame_print.h"
#include "commands/html/sections.h"

enum {
    LARGEST_SVG = 12 << 20
};

static void write_svg(struct json *json, const struct flame *flame)
{
    g_autofree char *svg = NULL;
    size_t size = 0;
    FILE *memory = open_memstream(&svg, &size);

    if (!memory)
        g_error("out of memory");
    flame_write_svg(memory, flame, "", (char *[]){NULL});
    fclose(memory);
    json_text(json, "svg", size <= LARGEST_SVG ? svg : NULL);
}

static void write_flame(struct page *page, enum flame_weight weight)
{
    struct json *json = page->document.json;
    struct flame_options options = {weight, .breakdown = &page->input->breakdown};
    g_autoptr(Flame) flame = flame_of_run(page->run, page->attribution, &options);

    if (!flame_node_at(flame, 0)->total)
        return;
    json_begin_object(json, NULL);
    json_text(json, "measure", flame_measure(flame));
    write_svg(json, flame);
    json_end_object(json);
}

void page_write_flames(struct page *page)
{
    json_begin_array(page->document.json, "flames");
    write_flame(page, FLAME_GPU_TIME);
    write_flame(page, FLAME_CPU_TIME);
    write_flame(page, FLAME_IDLE);
    json_end_array(page->document.json);
}
