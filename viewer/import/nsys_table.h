/* Reads the tables of an export, whichever of them and of their columns it has. Nothing in the file
 * is trusted: its views, triggers and computed columns are never run. */
#pragma once

#include <glib.h>
#include <sqlite3.h>
#include <stdbool.h>

struct database {
    sqlite3 *sqlite;
    char *failure; /* the first; no row is read after it */
};

/* False, with no failure, if it is a database but not an export. Close it in any case. */
bool database_open(struct database *database, const char *path);
void database_close(struct database *database);

typedef void row_handler(void *data, sqlite3_stmt *row);

/* Calls `handler` for each row of `table`, if there is one. `columns` is a list with spaces
 * between; one that the table lacks reads as NULL, and "$name" reads as its text in StringIds.
 * `clauses` is more SQL, in which the columns are c0, c1 and so on. */
void database_each(struct database *database, const char *table, const char *columns,
                   const char *clauses, row_handler *handler, void *data);

/* The names of its tables that are plain words, for g_strfreev(). */
char **database_tables(struct database *database);
