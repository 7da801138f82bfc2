/* Keeps the command from changing what struct hidden says it may not. Private to jail/. */
#pragma once

#include "jail/hidden.h"

/* Makes all but the writable folders read-only, and gives it its own temporary and session folders.
 */
MUST_CHECK bool freeze_tree(const struct hidden *hidden, const char *working, struct error *error);

/* Keeps folders and links from being renamed or removed. `stage` is that of mounts.h. */
MUST_CHECK bool freeze_names(const struct hidden *hidden, int stage, struct error *error);

/* Makes the guarded read-only, and again any that the host has replaced. */
MUST_CHECK bool freeze_files(const struct hidden *hidden, struct error *error);
