#pragma once

/* Takes the words after `policy import`, ending with NULL, and returns the exit status. */
int command_policy_import(char **words);
