/* The importer of Nsight Systems' exports.
 *
 * An input is a database, or else the text of one, since mutating pages mostly tests SQLite. There
 * a line "TABLE,column,column" begins a table, and each line that begins with a comma is a row. */
#include <sqlite3.h>
#include <string.h>

#include "fuzz.h"

#define SQLITE_SIGNATURE "SQLite format 3"

/* The statement that adds a row, or NULL if SQLite does not like these names. */
static sqlite3_stmt *create_table(sqlite3 *database, char **names)
{
    sqlite3_str *create = sqlite3_str_new(database), *insert = sqlite3_str_new(database);
    sqlite3_stmt *statement = NULL;

    sqlite3_str_appendf(create, "CREATE TABLE \"%w\"(unused", names[0]);
    sqlite3_str_appendf(insert, "INSERT INTO \"%w\" VALUES(NULL", names[0]);
    while (*++names) {
        sqlite3_str_appendf(create, ", \"%w\"", *names);
        sqlite3_str_appendall(insert, ", ?");
    }
    sqlite3_str_appendall(create, ")");
    sqlite3_str_appendall(insert, ")");
    if (sqlite3_exec(database, sqlite3_str_value(create), NULL, NULL, NULL) == SQLITE_OK)
        sqlite3_prepare_v2(database, sqlite3_str_value(insert), -1, &statement, NULL);
    sqlite3_free(sqlite3_str_finish(create));
    sqlite3_free(sqlite3_str_finish(insert));
    return statement;
}

static void insert_row(sqlite3_stmt *insert, char **cells)
{
    for (int i = 1; cells[i]; i++) {
        char *end;
        int64_t number = g_ascii_strtoll(cells[i], &end, 10);
        if (*end)
            sqlite3_bind_text(insert, i, cells[i], -1, SQLITE_STATIC);
        else if (*cells[i])
            sqlite3_bind_int64(insert, i, number);
    }
    sqlite3_step(insert);
    sqlite3_reset(insert);
    sqlite3_clear_bindings(insert);
}

static void fill_database(sqlite3 *database, const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    sqlite3_stmt *insert = NULL;

    sqlite3_exec(database, "PRAGMA page_size = 512; BEGIN", NULL, NULL, NULL);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) cells = g_strsplit(*line, ",", -1);
        if (**line == ',' && insert) {
            insert_row(insert, cells);
        } else if (**line) {
            sqlite3_finalize(insert);
            insert = create_table(database, cells);
        }
    }
    sqlite3_finalize(insert);
    sqlite3_exec(database, "COMMIT", NULL, NULL, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    sqlite3_int64 image_size = 0;
    sqlite3 *database;

    if (g_str_equal(text, SQLITE_SIGNATURE)) {
        import_and_view(data, size);
        return 0;
    }
    sqlite3_open(":memory:", &database);
    fill_database(database, text);

    void *image = sqlite3_serialize(database, "main", &image_size, 0);
    sqlite3_close(database);
    if (image)
        import_and_view(image, image_size);
    sqlite3_free(image);
    return 0;
}
