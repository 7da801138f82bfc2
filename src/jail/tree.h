/* Copies of mount trees. Private to jail/. On failure errno says why. */
#pragma once

#include <stdbool.h>

/* Returns a copy to be attached elsewhere, or -1. Links are not followed. */
int tree_clone(int folder, const char *name);

/* `tree` may be -1. */
bool tree_attach(int tree, const char *path);

/* Shows a copy of `name` at `path`, where writes are refused. */
bool tree_attach_read_only(int folder, const char *name, const char *path);
