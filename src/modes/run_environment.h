/* Keeps real secrets out of what the command starts with. Private to modes/. */
#pragma once

#include "gateway/sandbox_environment.h"
#include "jail/jail.h"

/* With their values, to find those in the command's arguments, variables and files. Free each. */
credential_list run_list_credentials(const struct sandbox *sandbox, struct arena *arena);

/* Fails if a real value is among the command's arguments, where the sandbox could read it. */
MUST_CHECK bool run_check_arguments(const credential_list *credentials, char *const *command,
                                    struct error *error);

/* Appends the environment for jail_launch(), and adds to `removed` the names that look secret. */
void run_write_environment(const struct sandbox *sandbox, const credential_list *credentials,
                           struct buffer *out, struct arena *arena, text_list *removed);

/* Shows the files of `run.mask` without their secrets. Between jail_await() and jail_launch(). */
MUST_CHECK bool run_show_masked_files(const credential_list *credentials,
                                      const struct hidden *hidden, struct jail *jail,
                                      struct error *error);

/* Says in one line what the command will not find, and how to let it. */
void run_announce(const struct hidden *hidden, const text_list *removed);
