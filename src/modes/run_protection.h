/* Keeps the command away from all that a gateway relies on, this one or the next. Private to
 * modes/. */
#pragma once

#include "gateway/sandbox.h"
#include "jail/hidden.h"

/* `record` is this run's file, which exists. */
MUST_CHECK bool run_plan_protection(struct gateway *gateway, const struct definition *definition,
                                    const char *record, const char *control, struct hidden *hidden,
                                    struct error *error);
