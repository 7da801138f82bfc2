#include "modes/run.h"

#include <sys/wait.h>

#include "base/file.h"
#include "cli/cli.h"
#include "cli/run_learn.h"
#include "gateway/parent_lookup.h"
#include "jail/job.h"

struct run_flags {
    struct policy_flags policy;
    const char *config, *name;
    struct run_config added;
    text_list published;
    struct lesson lesson;
    struct run_options options;
};

static bool parse(char **words, struct arena *arena, struct run_flags *flags, struct error *error)
{
    const struct flag table[] = {
        POLICY_FLAGS(&flags->policy),
        CONFIG_FLAG(&flags->config),
        {"hide", 0, "PATH", "also hide this file or folder", .values = &flags->added.hide},
        {"expose", 0, "PATH", "show one that is hidden by default", .values = &flags->added.expose},
        {"mask", 0, "PATH", "show this file with masks for its secrets",
         .values = &flags->added.mask},
        {"write", 0, "FOLDER", "let it write only here, and in a private /tmp",
         .values = &flags->added.write},
        {"nested", 0, NULL, "let it build a sandbox of its own, as bubblewrap does",
         .set = &flags->added.nests},
        {"keep-env", 0, "NAME", "keep a variable that looks like a secret",
         .values = &flags->added.keep_env},
        {"publish", 0, "PORT", "let the host reach this port; or [ADDRESS:]HOST_PORT:PORT",
         .values = &flags->published},
        {"learn", 0, "FILE", "let public hosts through, and write the policy that it needed",
         .value = &flags->lesson.path},
        {"log", 0, "FILE", "append the record here", .value = &flags->options.record_path},
        {"name", 0, "NAME", "the sandbox's name in the record", .value = &flags->name},
        {"control", 0, "SOCKET", "take grants and approvals here",
         .value = &flags->options.control},
        {"quiet", 'q', NULL, "print no refusals or notes", .set = &flags->options.quiet},
        {0},
    };
    const struct syntax syntax = {
        "run [FLAG]... -- COMMAND [ARGUMENT]...",
        "Runs a command whose only way out is the gateway, and exits as the command did.",
        "GH_TOKEN=... exitgate run --secret GH_TOKEN@api.github.com -- gh api user",
        table,
        .command_follows = true,
    };
    text_list command = {0};
    if (!cli_parse(&syntax, words, arena, &command, error))
        return false;
    if (!command.count)
        return FAIL(error, "no command to run; usage: exitgate %s", syntax.usage);
    *VECTOR_ADD(arena, &command) = NULL;
    flags->options.command = (char *const *)command.items;
    VECTOR_EACH (text, &flags->published)
        if (!publication_parse(*text, VECTOR_ADD(arena, &flags->options.published)))
            return FAIL(error, "--publish takes PORT, HOST_PORT:PORT or ADDRESS:HOST_PORT:PORT");
    flags->policy.learn = flags->lesson.path != NULL;
    if (!flags->name)
        flags->name = "run";
    const char *problem = sandbox_name_check(flags->name);
    return !problem || FAIL(error, "--name: %s", problem);
}

static struct policy *load_policy(struct gateway *gateway, const struct run_flags *flags,
                                  struct error *error)
{
    gateway->lone.name = flags->name;
    gateway->lone_policy = flags->policy;
    struct policy *policy = policy_from_flags(&flags->policy, error);
    if (!policy)
        return NULL;
    struct arena *arena = &policy->arena;
    VECTOR_EACH (path, &flags->added.hide)
        *VECTOR_ADD(arena, &policy->run.hide) = path_resolve(arena, ".", *path);
    /* The URL of a parent proxy or of a webhook may hold a password. */
    if (gateway->config->upstream.parent.authorization || gateway->config->alerts.count)
        *VECTOR_ADD(arena, &policy->run.hide) = path_resolve(arena, ".", gateway->config->path);
    VECTOR_EACH (path, &flags->added.expose)
        *VECTOR_ADD(arena, &policy->run.expose) = path_resolve(arena, ".", *path);
    VECTOR_EACH (path, &flags->added.mask)
        *VECTOR_ADD(arena, &policy->run.mask) = path_resolve(arena, ".", *path);
    VECTOR_EACH (path, &flags->added.write)
        *VECTOR_ADD(arena, &policy->run.write) = path_resolve(arena, ".", *path);
    policy->run.nests |= flags->added.nests;
    VECTOR_EACH (secret, &gateway->config->secrets)
        source_config_list(&secret->source, arena, &policy->run.secret_variables,
                           &policy->run.secret_files);
    VECTOR_EACH (sink, &gateway->config->alerts)
        source_config_list(sink, arena, &policy->run.secret_variables, &policy->run.secret_files);
    VECTOR_EACH (sandbox, &gateway->config->sandboxes)
        source_config_list(
            &(struct source_config){sandbox->password_source.kind, sandbox->password_source.name},
            arena, &policy->run.secret_variables, &policy->run.secret_files);
    VECTOR_EACH (name, &flags->added.keep_env)
        *VECTOR_ADD(arena, &policy->run.keep_env) = *name;
    return policy;
}

static bool find_parent(struct gateway_config *config, struct error *error)
{
    return parent_adopt_environment(&config->arena, &config->upstream.parent, error) &&
           parent_look_up(config, error);
}

int command_run(char **words)
{
    SCOPED_ARENA arena = {0};
    struct run_flags flags = {0};
    struct gateway gateway = {0};
    struct error error;
    struct policy *policy = NULL;
    bool ready =
        parse(words, &arena, &flags, &error) && gateway_open(&gateway, flags.config, &error) &&
        find_parent(gateway.config, &error) && (policy = load_policy(&gateway, &flags, &error));
    if (ready && flags.lesson.path &&
        !lesson_begin(&flags.lesson, policy, flags.options.record_path, &error)) {
        policy_free(policy);
        ready = false;
    }
    const char *record = NULL;
    int status = ready ? run_gateway(&gateway, policy, &flags.options, &record) : 0;
    if (ready && flags.lesson.path &&
        !lesson_end(&flags.lesson, &gateway, record, flags.options.quiet) && !status)
        status = W_EXITCODE(RUN_BAD_INPUT, 0);
    gateway_free(&gateway);
    return ready ? job_mirror_end(status) : cli_fail(&error, RUN_BAD_INPUT);
}
