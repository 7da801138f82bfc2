#include "gateway/serve.h"
#include "cli/cli.h"
#include "gateway/parent_lookup.h"

struct serve_flags {
    struct policy_flags policy;
    const char *listen, *name;
};

static bool parse(char **words, struct arena *arena, struct serve_flags *flags, struct error *error)
{
    const struct flag table[] = {
        POLICY_FLAGS(&flags->policy),
        {"listen", 0, "ADDRESS", "with -p: ADDRESS:PORT or unix:PATH (127.0.0.1:3128)",
         .value = &flags->listen},
        {"name", 0, "NAME", "with -p: the sandbox's name (default)", .value = &flags->name},
        {0},
    };
    const struct syntax syntax = {
        "serve -c CONFIG\n       exitgate serve -p POLICY [--listen ADDRESS]",
        "Runs the gateway in the foreground, for the gateway file's sandboxes or for one policy.",
        "exitgate serve -p policy.yaml --listen 127.0.0.1:3128",
        table,
    };
    text_list operands = {0};
    if (!cli_parse(&syntax, words, arena, &operands, error))
        return false;
    return !operands.count || FAIL(error, "serve takes only flags; see exitgate serve --help");
}

static bool add_lone_sandbox(struct gateway *gateway, const struct serve_flags *flags,
                             struct error *error)
{
    struct gateway_config *config = gateway->config;
    if (config->sandboxes.count)
        return FAIL(error, "the gateway file lists sandboxes, so give each its policy there");
    struct sandbox_config *sandbox = VECTOR_ADD(&config->arena, &config->sandboxes);
    sandbox->name = flags->name ? flags->name : "default";
    const char *problem = sandbox_name_check(sandbox->name);
    if (problem)
        return FAIL(error, "--name: %s", problem);
    problem = listen_address_parse(&config->arena, flags->listen ? flags->listen : "127.0.0.1:3128",
                                   ".", &sandbox->listen);
    if (problem)
        return FAIL(error, "--listen: %s", problem);
    struct policy *policy = cli_load_policy(&flags->policy, error);
    return policy && gateway_add_sandbox(gateway, sandbox, policy, error);
}

static bool add_listed_sandbox(struct gateway *gateway, const struct sandbox_config *sandbox,
                               struct error *error)
{
    struct policy *policy = policy_create();
    if (policy_load(policy, sandbox->policy_path, sandbox->policy_label, error))
        return gateway_add_sandbox(gateway, sandbox, policy, error);
    policy_free(policy);
    return FAIL(error, "%s (the policy of `%s`)", error->text, sandbox->name);
}

static bool add_sandboxes(struct gateway *gateway, const struct serve_flags *flags,
                          struct error *error)
{
    const struct policy_flags *policy = &flags->policy;
    if (policy->policy || policy->allow.count || policy->secret.count)
        return add_lone_sandbox(gateway, flags, error);
    if (flags->listen || flags->name)
        return FAIL(error, "--listen and --name go with -p POLICY");
    if (!policy->config)
        return FAIL(error, "serve needs -c CONFIG or -p POLICY");
    if (!gateway->config->sandboxes.count && !listen_address_is_set(&gateway->config->proxy) &&
        !listen_address_is_set(&gateway->config->dns))
        return FAIL(error, "%s has no `sandboxes` and no `listen`, so there is nothing to serve",
                    policy->config);
    VECTOR_EACH (sandbox, &gateway->config->sandboxes)
        if (!add_listed_sandbox(gateway, sandbox, error))
            return false;
    return true;
}

int command_serve(char **words)
{
    SCOPED_ARENA arena = {0};
    struct serve_flags flags = {0};
    struct gateway gateway = {0};
    struct error error;
    bool failed = false;
    bool ready = parse(words, &arena, &flags, &error) &&
                 gateway_open(&gateway, flags.policy.config, &error) &&
                 add_sandboxes(&gateway, &flags, &error) && parent_look_up(gateway.config, &error);
    gateway_say_warnings(&gateway);
    bool served = ready && serve_gateway(&gateway, &failed, &error);
    gateway_free(&gateway);
    return !served ? cli_fail(&error, EXIT_USAGE) : failed ? EXIT_NO : EXIT_YES;
}
