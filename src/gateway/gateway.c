#include "gateway/gateway.h"

bool gateway_open(struct gateway *gateway, const char *path, struct error *error)
{
    *gateway = (struct gateway){.config = gateway_config_load(path, error)};
    if (gateway->config)
        gateway->guard.public = gateway->config->upstream.public;
    return gateway->config != NULL;
}

void gateway_free(struct gateway *gateway)
{
    VECTOR_EACH (sandbox, &gateway->sandboxes) {
        VECTOR_EACH (credential, &sandbox->credentials)
            credential_free(credential);
        rules_free(sandbox->rules);
    }
    buffer_free(&gateway->roots);
    gateway_config_free(gateway->config);
    arena_free(&gateway->arena);
}

static bool check_loan(const struct secret_config *lender, const struct secret_config *secret,
                       struct error *error)
{
    VECTOR_EACH (host, &secret->hosts) {
        bool covered = false;
        VECTOR_EACH (limit, &lender->hosts)
            covered |= pattern_covers(limit, host);
        if (!covered)
            return FAIL_AT(error, &secret->place, "the gateway does not lend `%s` for %s:%u",
                           lender->name, host->name, host->ports.low);
    }
    return true;
}

static const struct secret_config *find_lender(const struct gateway_config *config,
                                               const struct secret_config *secret,
                                               struct error *error)
{
    if (secret->source.kind != SOURCE_GATEWAY)
        return secret;
    VECTOR_EACH (lender, &config->secrets)
        if (strcmp(lender->name, secret->source.name) == 0)
            return check_loan(lender, secret, error) ? lender : NULL;
    place_error(error, &secret->place, "the gateway file (-c) lends no secret called `%s`",
                secret->source.name);
    return NULL;
}

bool gateway_add_sandbox(struct gateway *gateway, const struct sandbox_config *config,
                         struct policy *policy, struct error *error)
{
    struct rules *rules = rules_compile(policy, error);
    if (!rules)
        return false;
    struct sandbox *sandbox = VECTOR_ADD(&gateway->arena, &gateway->sandboxes);
    *sandbox = (struct sandbox){.config = config, .rules = rules};
    size_t signers = 0;
    VECTOR_EACH (secret, &policy->secrets) {
        const struct secret_config *lender = find_lender(gateway->config, secret, error);
        if (!lender)
            return false;
        if (lender->source.aws && ++signers > 1)
            return FAIL_AT(error, &secret->place, "a sandbox can hold only one set of AWS keys");
        *VECTOR_ADD(&gateway->arena, &sandbox->credentials) = (struct credential){secret, lender};
    }
    return true;
}

void sandbox_export_masks(const struct sandbox *sandbox, struct environment *environment)
{
    VECTOR_EACH (credential, &sandbox->credentials) {
        bool signs = credential_signs(credential);
        environment_set(environment, signs ? "AWS_SECRET_ACCESS_KEY" : credential->config->name,
                        credential->mask);
        if (signs)
            environment_set(environment, "AWS_ACCESS_KEY_ID", credential->mask_key_id);
    }
}

void gateway_say_warnings(const struct gateway *gateway)
{
    VECTOR_EACH (sandbox, &gateway->sandboxes)
        VECTOR_EACH (warning, rules_warnings(sandbox->rules))
            say("warning: %s", *warning);
}

static void guard_listener(struct gateway *gateway, const struct listen_address *address)
{
    if (address->endpoint.port)
        *VECTOR_ADD(&gateway->arena, &gateway->guard.listeners) = address->endpoint;
}

void gateway_guard_listeners(struct gateway *gateway)
{
    guard_listener(gateway, &gateway->config->proxy);
    guard_listener(gateway, &gateway->config->dns);
    VECTOR_EACH (sandbox, &gateway->config->sandboxes)
        guard_listener(gateway, &sandbox->listen);
}
