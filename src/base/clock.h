/* Time. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

/* Milliseconds on a clock that never steps back and runs on while the machine sleeps. */
int64_t clock_milliseconds(void);

/* Appends the time of day in UTC, as in 2026-12-25T04:00:00.123Z. */
void clock_format(struct buffer *out);
