/* The commands of `exitgate policy`. */
#pragma once

#include "cli/cli.h"
#include "cli/desk.h"

int command_policy_lint(char **words);
int command_policy_test(char **words);
int command_policy_show(char **words);
int command_policy_diff(char **words);
int command_policy_replay(char **words);
int command_policy_suggest(char **words);
