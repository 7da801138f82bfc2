#include <errno.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/json.h"
#include "cli/cli.h"
#include "gateway/state.h"

static void format_environment(struct buffer *out, struct slice lines, bool json)
{
    SCOPED_ARENA arena = {0};
    if (json)
        jsonw_open(out, NULL, '{');
    for (struct slice line, name, value; slice_next(&lines, '\n', &line);) {
        if (!slice_split(line, '=', &name, &value) || !is_variable_name(name))
            continue;
        if (json) {
            jsonw_slice(out, arena_text(&arena, name), value);
        } else {
            buffer_printf(out, "export %.*s=", SLICE_ARGS(name));
            encode_shell(out, value);
            buffer_add_byte(out, '\n');
        }
    }
    buffer_add_text(out, json ? "}\n" : "");
}

static bool is_listed(const struct gateway_config *config, const char *name)
{
    VECTOR_EACH (sandbox, &config->sandboxes)
        if (strcmp(sandbox->name, name) == 0)
            return true;
    return false;
}

static bool print_environment(const struct gateway_config *config, const char *name, bool json,
                              struct error *error)
{
    if (!name)
        name = config->sandboxes.count == 1 ? config->sandboxes.items[0].name : "default";
    if (sandbox_name_check(name) || (config->sandboxes.count && !is_listed(config, name)))
        return FAIL(error, "there is no sandbox named `%s`", name);

    SCOPED_ARENA arena = {0};
    SCOPED_BUFFER lines = {0};
    SCOPED_BUFFER out = {0};
    if (!file_read(state_environment_path(&arena, config->state, name), CONFIG_FILE_LIMIT, &lines,
                   error))
        return errno == ENOENT && FAIL(error,
                                       "no gateway has served `%s` from %s; start `exitgate serve` "
                                       "first, and give both the same -c",
                                       name, config->state);
    format_environment(&out, buffer_slice(&lines), json);
    return cli_print(&out) || FAIL(error, "cannot write: %m");
}

int command_sandbox(char **words)
{
    const char *config_path = NULL;
    bool json = false;
    const struct flag table[] = {
        CONFIG_FLAG(&config_path),
        {"json", 0, NULL, "print one JSON object", .set = &json},
        {0},
    };
    const struct syntax syntax = {
        "sandbox env [NAME] [-c CONFIG]",
        "Prints the proxy, trust and mask variables of a sandbox that `serve` has started.",
        "eval \"$(exitgate sandbox env laptop -c gateway.yaml)\"",
        table,
    };
    SCOPED_ARENA arena = {0};
    text_list operands = {0};
    struct error error;
    if (!cli_parse(&syntax, words, &arena, &operands, &error))
        return cli_fail(&error, EXIT_USAGE);
    if (!operands.count || operands.count > 2 || strcmp(operands.items[0], "env") != 0) {
        say("usage: exitgate %s", syntax.usage);
        return EXIT_USAGE;
    }
    struct gateway_config *config = gateway_config_load(config_path, &error);
    bool printed =
        config &&
        print_environment(config, operands.count == 2 ? operands.items[1] : NULL, json, &error);
    gateway_config_free(config);
    return printed ? EXIT_YES : cli_fail(&error, EXIT_USAGE);
}
