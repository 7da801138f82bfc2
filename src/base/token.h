/* What well-known vendors' tokens look like. */
#pragma once

#include "base/slice.h"

/* The size of the public prefix that the value begins with, such as "ghp_", or 0. */
size_t token_vendor_prefix_size(struct slice value);
