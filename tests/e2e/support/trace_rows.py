"""The rows of a .cutrace file as objects, for tests that follow long chains of references."""

from types import SimpleNamespace

import tracefile


def read_rows(path):
    """Rows by table, such as `.call`, definitions included. Events are in order, outer first."""
    found = {table: [] for table in tracefile.TABLES}
    for table, row in tracefile.resolved_rows(path, SimpleNamespace):
        found[table].append(row)
    for table in "call", "gpu", "range", "memory":
        found[table].sort(key=lambda row: (row.start, -row.duration))
    return SimpleNamespace(**found)


def scope_names(scope):
    return [*scope_names(scope.outer), scope.name] if scope else []


def function_names(stack):
    return [*function_names(stack.caller), stack.frame.function] if stack else []
