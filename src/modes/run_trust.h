/* Puts the run's CA wherever the command's programs look for trusted roots. Private to modes/. */
#pragma once

#include "gateway/supervisor.h"
#include "jail/jail.h"

/* Between jail_await() and jail_launch(). */
MUST_CHECK bool run_show_trust(const struct supervisor *supervisor, struct jail *jail,
                               struct error *error);
