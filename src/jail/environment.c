#include "jail/environment.h"

#include "base/buffer.h"
#include "base/token.h"

static const char *const TRUST_VARIABLES[] = {
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NIX_SSL_CERT_FILE",
    "HTTPLIB2_CA_CERTS",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
};

void environment_set(struct environment *environment, const char *name, const char *value)
{
    const char *entry = arena_printf(environment->arena, "%s=%s", name, value);
    size_t kept = 0;
    VECTOR_EACH (other, &environment->entries)
        if (strncmp(*other, entry, strlen(name) + 1) != 0)
            environment->entries.items[kept++] = *other;
    environment->entries.count = kept;
    *VECTOR_ADD(environment->arena, &environment->entries) = entry;
}

void environment_trust(struct environment *environment, const char *bundle_path)
{
    for (size_t i = 0; i < COUNT_OF(TRUST_VARIABLES); i++)
        environment_set(environment, TRUST_VARIABLES[i], bundle_path);
}

/* Every one is an http:// URL, because gRPC and httpx reject socks5h://. */
void environment_proxy(struct environment *environment, const char *url)
{
    static const char *const NAMES[] = {"HTTP_PROXY",  "http_proxy", "HTTPS_PROXY",
                                        "https_proxy", "ALL_PROXY",  "all_proxy"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        environment_set(environment, NAMES[i], url);
    environment_set(environment, "NO_PROXY", "localhost,127.0.0.1,::1");
    environment_set(environment, "no_proxy", "localhost,127.0.0.1,::1");
    environment_set(environment, "NODE_USE_ENV_PROXY", "1");
}

void environment_java(struct environment *environment, const char *store_path,
                      const struct endpoint *proxy)
{
    static const char *const SCHEMES[] = {"http", "https"};
    SCOPED_BUFFER options = {0};
    /* The JVM joins quoted pieces as a shell does, but knows no backslash. */
    char quote = strchr(store_path, '"') ? '\'' : '"';
    buffer_printf(&options, "-Djavax.net.ssl.trustStore=%c%s%c", quote, store_path, quote);
    for (size_t i = 0; proxy && i < COUNT_OF(SCHEMES); i++)
        buffer_printf(&options, " -D%s.proxyHost=%s -D%s.proxyPort=%u", SCHEMES[i],
                      address_format(&proxy->address).text, SCHEMES[i], proxy->port);
    environment_set(environment, "JAVA_TOOL_OPTIONS", buffer_text(&options));
}

static bool is_proxy_setting(struct slice name)
{
    static const char *const NAMES[] = {
        "http_proxy",
        "https_proxy",
        "all_proxy",
        "no_proxy",
        "ftp_proxy",
        "socks_proxy",
        "grpc_proxy",
        "rsync_proxy",
        "ws_proxy",
        "wss_proxy",
        "npm_config_proxy",
        "npm_config_http_proxy",
        "npm_config_https_proxy",
        "npm_config_noproxy",
        "yarn_http_proxy",
        "yarn_https_proxy",
        "pip_proxy",
        "cargo_http_proxy",
        "global_agent_http_proxy",
        "global_agent_https_proxy",
        "node_use_env_proxy",
        NULL,
    };
    return slice_among(name, NAMES);
}

static bool is_url_with_password(struct slice value)
{
    const char *scheme_end = memmem(value.data, value.size, "://", 3);
    if (!scheme_end)
        return false;
    struct slice authority, rest, user;
    slice_split(slice_skip(value, (size_t)(scheme_end - value.data) + 3), '/', &authority, &rest);
    return slice_split(authority, '@', &user, &rest) && slice_has(user, ':');
}

static bool looks_secret(struct slice name, struct slice value)
{
    static const char *const SWITCHES[] = {"", "0", "1", "true", "false", "yes", "no", NULL};
    enum { TOKEN_SIZE = 20 };
    if (slice_among(value, SWITCHES))
        return false;
    return token_named_by_variable(name) || is_url_with_password(value) ||
           slice_contains(value, SLICE("PRIVATE KEY-----")) ||
           (value.size >= TOKEN_SIZE && token_vendor_prefix_size(value));
}

enum inheritance environment_judge(const struct policy *policy, struct slice name,
                                   struct slice value)
{
    VECTOR_EACH (secret, &policy->secrets)
        if (slice_is(name, secret->name))
            return WITHHOLD;
    if (text_list_has(&policy->run.secret_variables, name))
        return WITHHOLD;
    if (is_proxy_setting(name))
        return WITHHOLD;
    VECTOR_EACH (kept, &policy->run.keep_env)
        if (slice_glob(slice_of(*kept), name))
            return INHERIT;
    return looks_secret(name, value) ? WITHHOLD_SECRET : INHERIT;
}
