#include "nsys_table.h"

enum {
    MAX_VALUE_BYTES = 16 << 20
};

static bool check(struct database *database, int status)
{
    bool failed = status != SQLITE_OK && status != SQLITE_ROW && status != SQLITE_DONE;

    if (failed && !database->failure)
        database->failure = g_strdup(sqlite3_errmsg(database->sqlite));
    return !database->failure;
}

static sqlite3_stmt *prepare(struct database *database, const char *sql)
{
    sqlite3_stmt *statement = NULL;

    if (!database->failure)
        check(database, sqlite3_prepare_v2(database->sqlite, sql, -1, &statement, NULL));
    return statement;
}

static bool step(struct database *database, sqlite3_stmt *statement)
{
    int status = statement ? sqlite3_step(statement) : SQLITE_DONE;
    return check(database, status) && status == SQLITE_ROW;
}

/* Whether `table` is an ordinary table with a stored column that meets `condition`. */
static bool has_column(struct database *database, const char *table, const char *condition)
{
    g_autofree char *sql =
        g_strdup_printf("SELECT 1 FROM main.sqlite_master t, pragma_table_info('%s', 'main') c "
                        "WHERE t.name = '%s' AND t.type = 'table' AND t.rootpage > 0 AND %s",
                        table, table, condition);
    sqlite3_stmt *statement = prepare(database, sql);
    bool found = step(database, statement);

    sqlite3_finalize(statement);
    return found;
}

static bool database_has(struct database *database, const char *table, const char *column)
{
    g_autofree char *condition = g_strdup_printf("c.name = '%s'", column);
    return has_column(database, table, condition);
}

bool database_open(struct database *database, const char *path)
{
    /* An absolute path is never taken for a URI. */
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);

    *database = (struct database){0};
    if (!check(database, sqlite3_open_v2(absolute, &database->sqlite,
                                         SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, NULL)))
        return false;
    sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_DEFENSIVE, true, NULL);
    sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_TRUSTED_SCHEMA, false, NULL);
    sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_ENABLE_VIEW, false, NULL);
    sqlite3_limit(database->sqlite, SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
    if (!database_has(database, "StringIds", "id") || !database_has(database, "StringIds", "value"))
        return false;
    if (has_column(database, "StringIds", "c.name = 'id' AND c.pk = 1"))
        return true;

    /* A copy made by a script has no index. A temporary table hides the one with its name. */
    return check(database,
                 sqlite3_exec(database->sqlite,
                              "CREATE TEMP TABLE StringIds(id INTEGER PRIMARY KEY, value);"
                              "INSERT OR IGNORE INTO temp.StringIds "
                              "SELECT id, value FROM main.StringIds",
                              NULL, NULL, NULL));
}

void database_close(struct database *database)
{
    sqlite3_close(database->sqlite);
    g_free(database->failure);
}

static char *select_columns(struct database *database, const char *table, const char *columns)
{
    g_auto(GStrv) names = g_strsplit(columns, " ", -1);
    GString *list = g_string_new(NULL);

    for (unsigned i = 0; names[i]; i++) {
        bool is_string = *names[i] == '$';
        const char *name = names[i] + is_string;

        if (!database_has(database, table, name))
            g_string_append(list, "NULL");
        else if (is_string)
            g_string_append_printf(list, "(SELECT value FROM StringIds WHERE id = t.[%s])", name);
        else
            g_string_append_printf(list, "t.[%s]", name);
        g_string_append_printf(list, " AS c%u%s", i, names[i + 1] ? ", " : "");
    }
    return g_string_free(list, FALSE);
}

void database_each(struct database *database, const char *table, const char *columns,
                   const char *clauses, row_handler *handler, void *data)
{
    if (!has_column(database, table, "TRUE"))
        return;

    g_autofree char *list = select_columns(database, table, columns);
    g_autofree char *sql =
        g_strdup_printf("SELECT * FROM (SELECT %s FROM main.%s t) %s", list, table, clauses);
    sqlite3_stmt *statement = prepare(database, sql);

    while (step(database, statement))
        handler(data, statement);
    sqlite3_finalize(statement);
}

char **database_tables(struct database *database)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    sqlite3_stmt *statement =
        prepare(database, "SELECT name FROM main.sqlite_master WHERE type = 'table' AND "
                          "name GLOB '[A-Z]*' AND name NOT GLOB '*[^A-Z0-9_]*' LIMIT 1024");

    while (step(database, statement))
        g_strv_builder_add(names, (const char *)sqlite3_column_text(statement, 0));
    sqlite3_finalize(statement);
    return g_strv_builder_end(names);
}
