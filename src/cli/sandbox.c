#include <errno.h>
#include <stdlib.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/json.h"
#include "cli/call.h"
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

static void format_state(struct buffer *out, const json_t *sandbox)
{
    buffer_printf(out, "%s\t%s\n", json_string_value(json_object_get(sandbox, "name")),
                  json_is_true(json_object_get(sandbox, "quarantined")) ? "quarantined"
                                                                        : "running");
}

/* Without a name, it lists them all. */
static bool ask_gateway(const char *socket, const char *verb, const char *name, bool json,
                        struct error *error)
{
    SCOPED_ARENA arena = {0};
    SCOPED_BUFFER out = {0};
    if (name && sandbox_name_check(name))
        return FAIL(error, "there is no sandbox named `%s`", name);
    json_auto_t *answer =
        name ? call_gateway(socket, "POST", arena_printf(&arena, "/v1/sandboxes/%s/%s", name, verb),
                            error)
             : call_gateway(socket, "GET", "/v1/sandboxes", error);
    if (!answer)
        return false;

    const json_t *list = json_object_get(answer, "sandboxes");
    char *text = json ? memory_checked(json_dumps(answer, JSON_COMPACT)) : NULL;
    if (text)
        buffer_printf(&out, "%s\n", text);
    else if (name)
        format_state(&out, answer);
    for (size_t i = 0; !text && i < json_array_size(list); i++)
        format_state(&out, json_array_get(list, i));
    free(text);
    return cli_print(&out) || FAIL(error, "cannot write: %m");
}

static bool is_well_formed(const text_list *operands)
{
    struct slice verb = operands->count ? slice_of(operands->items[0]) : SLICE("");
    if (slice_is(verb, "env"))
        return operands->count <= 2;
    if (slice_is(verb, "ls"))
        return operands->count == 1;
    return (slice_is(verb, "quarantine") || slice_is(verb, "release")) && operands->count == 2;
}

int command_sandbox(char **words)
{
    const char *config_path = NULL, *control = NULL;
    bool json = false;
    const struct flag table[] = {
        CONFIG_FLAG(&config_path),
        {"control", 0, "SOCKET", "the running gateway's control socket", .value = &control},
        {"json", 0, NULL, "print one JSON object", .set = &json},
        {0},
    };
    const struct syntax syntax = {
        "sandbox env [NAME] | ls | quarantine NAME | release NAME  [-c CONFIG]",
        "Manages the sandboxes of `serve`. `env` prints one's proxy, trust and mask variables.\n"
        "`quarantine` cuts its connections and refuses all its traffic, until `release`.",
        "eval \"$(exitgate sandbox env laptop -c gateway.yaml)\"",
        table,
    };

    SCOPED_ARENA arena = {0};
    text_list operands = {0};
    struct error error;
    if (!cli_parse(&syntax, words, &arena, &operands, &error))
        return cli_fail(&error, EXIT_USAGE);
    if (!is_well_formed(&operands)) {
        say("usage: exitgate %s", syntax.usage);
        return EXIT_USAGE;
    }

    const char *verb = operands.items[0], *name = operands.count == 2 ? operands.items[1] : NULL;
    struct gateway_config *config = gateway_config_load(config_path, &error);
    bool done = config && (strcmp(verb, "env") == 0
                               ? print_environment(config, name, json, &error)
                               : ask_gateway(control ? control : state_control_path(&arena, config),
                                             verb, name, json, &error));
    gateway_config_free(config);
    return done ? EXIT_YES : cli_fail(&error, EXIT_USAGE);
}
