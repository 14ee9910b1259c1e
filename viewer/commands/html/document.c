#include "commands/html/document.h"

#include <glib.h>
#include <zlib.h>

#define STYLES(X) X(page_css) X(timeline_css)

/* One module, in this order. */
/* clang-format off */
#define SCRIPTS(X)                                                                             \
    X(units_js) X(dom_js) X(canvas_js) X(overview_js) X(findings_js) X(usage_js) X(tracks_js)  \
    X(paint_js) X(picked_js) X(reduction_js) X(timeline_js) X(flames_js) X(memory_js)          \
    X(tables_js) X(ranks_js) X(main_js)
/* clang-format on */

#define DECLARED(name) extern const char asset_commands_html_assets_##name[];
#define LISTED(name) asset_commands_html_assets_##name,
STYLES(DECLARED)
SCRIPTS(DECLARED)
extern const char asset_commands_html_assets_page_html[], asset_commands_flame_flame_js[],
    asset_commands_flame_flame_css[];

/* What a policy calls the inline script or style that is `prefix` and then `text`. */
static char *hash_source(const char *prefix, const char *text)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[32];
    gsize size = sizeof digest;

    g_checksum_update(checksum, (const guchar *)prefix, -1);
    g_checksum_update(checksum, (const guchar *)text, -1);
    g_checksum_get_digest(checksum, digest, &size);
    return g_base64_encode(digest, size);
}

/* The flame graph's frame inherits the policy, and its SVG puts a newline before each asset. */
static char *make_policy(const char *style, const char *script)
{
    g_autofree char *own_style = hash_source("", style);
    g_autofree char *own_script = hash_source("", script);
    g_autofree char *flame_style = hash_source("\n", asset_commands_flame_flame_css);
    g_autofree char *flame_script = hash_source("\n", asset_commands_flame_flame_js);

    return g_strdup_printf("default-src 'none'; base-uri 'none'; form-action 'none'; "
                           "img-src data:; style-src 'sha256-%s' 'sha256-%s'; "
                           "script-src 'sha256-%s' 'sha256-%s'",
                           own_style, flame_style, own_script, flame_script);
}

static char *pack(const char *data, size_t size)
{
    uLongf packed_size = compressBound(size);
    g_autofree Bytef *packed = g_malloc(packed_size);

    if (compress(packed, &packed_size, (const Bytef *)data, size) != Z_OK)
        g_error("out of memory");
    return g_base64_encode(packed, packed_size);
}

void html_write_document(FILE *stream, const char *data, size_t size)
{
    g_autofree char *style = g_strconcat(STYLES(LISTED) NULL);
    g_autofree char *script = g_strconcat(SCRIPTS(LISTED) NULL);
    g_autofree char *policy = make_policy(style, script);
    g_autofree char *packed = pack(data, size);
    g_autoptr(GString) page = g_string_new(asset_commands_html_assets_page_html);

    g_string_replace(page, "@policy@", policy, 1);
    g_string_replace(page, "@style@", style, 1);
    g_string_replace(page, "@script@", script, 1);
    g_string_replace(page, "@data@", packed, 1);
    fwrite(page->str, 1, page->len, stream);
}
