/* The system calls that the command is refused. Private to jail/. */
#pragma once

#include "base/error.h"

/* One that `nests` may still rearrange mount namespaces of its own. */
MUST_CHECK bool filter_install(bool nests, struct error *error);
