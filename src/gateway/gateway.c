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
            secret_free(credential->real);
        rules_free(sandbox->rules);
    }
    buffer_free(&gateway->roots);
    gateway_config_free(gateway->config);
    arena_free(&gateway->arena);
}

bool gateway_add_sandbox(struct gateway *gateway, const struct sandbox_config *config,
                         struct policy *policy, struct error *error)
{
    struct rules *rules = rules_compile(policy, error);
    if (!rules)
        return false;
    struct sandbox *sandbox = VECTOR_ADD(&gateway->arena, &gateway->sandboxes);
    *sandbox = (struct sandbox){.config = config, .rules = rules};
    VECTOR_EACH (secret, &policy->secrets)
        VECTOR_ADD(&gateway->arena, &sandbox->credentials)->config = secret;
    return true;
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
