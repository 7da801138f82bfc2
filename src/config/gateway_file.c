#include "config/gateway_file.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/host.h"

enum { SANDBOX_NAME_LIMIT = 128 };

struct sandbox_draft {
    struct arena *arena;
    struct sandbox_config sandbox;
};

const char *endpoint_parse(const char *text, uint16_t default_port, struct endpoint *endpoint)
{
    struct host host;
    endpoint->port = 0;
    if (host_parse(slice_of(text), &host) &&
        host_parse_authority(slice_of(text), &host, &endpoint->port))
        return "expected ADDRESS:PORT, such as 127.0.0.1:3128 or \"[::1]:3128\"";
    if (!host.is_address && strcmp(host.text, "localhost") != 0)
        return "expected an IP address, not a name";
    endpoint->address = host.is_address ? host.address : ADDRESS_LOOPBACK_V4;
    if (!endpoint->port)
        endpoint->port = default_port;
    return endpoint->port ? NULL : "it needs a port, as in 127.0.0.1:3128";
}

const char *listen_address_parse(struct arena *arena, const char *text, const char *folder,
                                 struct listen_address *address)
{
    *address = (struct listen_address){0};
    struct slice path = slice_of(text);
    if (!slice_drop_prefix(&path, "unix:"))
        return endpoint_parse(text, 0, &address->endpoint);
    address->unix_path = path_resolve(arena, folder, path.data);
    return path.size ? NULL : "it needs a path, as in unix:/run/exitgate/proxy.sock";
}

bool listen_address_is_set(const struct listen_address *address)
{
    return address->unix_path || address->endpoint.port;
}

static bool listen_address_equal(const struct listen_address *a, const struct listen_address *b)
{
    return slice_equal(slice_of(a->unix_path), slice_of(b->unix_path)) &&
           a->endpoint.port == b->endpoint.port &&
           address_equal(&a->endpoint.address, &b->endpoint.address);
}

bool publication_parse(const char *text, struct publication *publication)
{
    SCOPED_ARENA arena = {0};
    const char *colon = strrchr(text, ':');
    if (!port_parse(slice_of(colon ? colon + 1 : text), &publication->port))
        return false;
    publication->outside = (struct endpoint){ADDRESS_LOOPBACK_V4, publication->port};
    struct slice outside = slice_make(text, colon ? (size_t)(colon - text) : 0);
    return !colon || port_parse(outside, &publication->outside.port) ||
           !endpoint_parse(arena_text(&arena, outside), publication->port, &publication->outside);
}

const char *sandbox_name_check(const char *name)
{
    size_t size = 0;
    while (ascii_is_alphanumeric(name[size]) || (size && slice_has(SLICE("-_."), name[size])))
        size++;
    if (!size || name[size] || size > SANDBOX_NAME_LIMIT)
        return "a sandbox's name is up to 128 letters, digits, dots, hyphens and underscores, and "
               "begins with a letter or a digit";
    return NULL;
}

static bool node_to_listen_address(struct arena *arena, const struct node *node,
                                   struct listen_address *address, struct error *error)
{
    if (!node_expect_text(node, error))
        return false;
    const char *problem =
        listen_address_parse(arena, node->text, path_folder(arena, node->place.file), address);
    return !problem || FAIL_AT(error, &node->place, "`%s`: %s", node->text, problem);
}

static bool read_policy(void *target, const struct node *value, struct error *error)
{
    struct sandbox_draft *draft = target;
    draft->sandbox.policy_label = value->text;
    return node_to_path(draft->arena, value, &draft->sandbox.policy_path, error);
}

static bool read_own_listener(void *target, const struct node *value, struct error *error)
{
    struct sandbox_draft *draft = target;
    return node_to_listen_address(draft->arena, value, &draft->sandbox.listen, error);
}

static bool read_source(void *target, const struct node *value, struct error *error)
{
    struct sandbox_draft *draft = target;
    return node_add_range(draft->arena, &draft->sandbox.sources, value, error);
}

static bool read_sources(void *target, const struct node *value, struct error *error)
{
    return node_read_items(value, read_source, target, error);
}

static bool read_label(void *target, const struct node *value, struct error *error)
{
    struct sandbox_draft *draft = target;
    *VECTOR_ADD(draft->arena, &draft->sandbox.labels) =
        (struct label){value->key->text, value->text};
    return node_expect_text(value, error);
}

static bool read_labels(void *target, const struct node *value, struct error *error)
{
    return node_read_entries(value, read_label, target, error);
}

static bool read_hosts_file(void *target, const struct node *value, struct error *error)
{
    struct sandbox_draft *draft = target;
    return node_to_path(draft->arena, value, &draft->sandbox.hosts_file, error);
}

static bool sources_overlap(const range_list *a, const range_list *b)
{
    VECTOR_EACH (one, a)
        VECTOR_EACH (other, b)
            if (range_covers(one, other) || range_covers(other, one))
                return true;
    return false;
}

static bool check_identity(const struct gateway_config *config,
                           const struct sandbox_config *sandbox, struct error *error)
{
    const struct place *place = &sandbox->place;
    bool listens = listen_address_is_set(&sandbox->listen);
    if (!listens && !sandbox->sources.count)
        return FAIL_AT(error, place, "`%s` needs `listen` or `source`, to be known by",
                       sandbox->name);
    if (!listens && !listen_address_is_set(&config->proxy) && !listen_address_is_set(&config->dns))
        return FAIL_AT(error, place, "`%s` is known by `source`, which needs `listen.proxy`",
                       sandbox->name);
    if (sandbox->listen.unix_path && sandbox->sources.count)
        return FAIL_AT(error, place, "a Unix socket has no source address to check");
    if (listens && listen_address_equal(&sandbox->listen, &config->proxy))
        return FAIL_AT(error, place, "`%s` listens on the shared `listen.proxy`", sandbox->name);

    VECTOR_EACH (other, &config->sandboxes) {
        if (listens && listen_address_equal(&sandbox->listen, &other->listen))
            return FAIL_AT(error, place, "`%s` and `%s` claim the same `listen`", other->name,
                           sandbox->name);
        if (sources_overlap(&sandbox->sources, &other->sources))
            return FAIL_AT(error, place, "`%s` and `%s` claim the same `source`", other->name,
                           sandbox->name);
    }
    return true;
}

static bool read_sandbox(void *target, const struct node *value, struct error *error)
{
    static const struct node_key KEYS[] = {
        {"policy", read_policy},
        {"listen", read_own_listener},
        {"source", read_sources},
        {"labels", read_labels},
        {"interface", NULL},
        {"uid", NULL},
        {"password", NULL},
        {"hosts_file", read_hosts_file},
        {0},
    };
    struct gateway_config *config = target;
    const struct node *key = value->key;
    struct sandbox_draft draft = {&config->arena, {.name = key->text, .place = key->place}};
    const char *problem = sandbox_name_check(key->text);
    if (problem)
        return FAIL_AT(error, &key->place, "%s", problem);
    if (!node_read_keys(value, KEYS, &draft, error))
        return false;
    if (!draft.sandbox.policy_path)
        return FAIL_AT(error, &key->place, "`%s` needs a `policy`", key->text);
    if (!check_identity(config, &draft.sandbox, error))
        return false;
    *VECTOR_ADD(&config->arena, &config->sandboxes) = draft.sandbox;
    return true;
}

static bool read_sandboxes(void *target, const struct node *value, struct error *error)
{
    return node_read_entries(value, read_sandbox, target, error);
}

static bool read_shared_listener(struct gateway_config *config, const struct node *value,
                                 struct listen_address *address, struct error *error)
{
    return node_to_listen_address(&config->arena, value, address, error) &&
           (!address->unix_path ||
            FAIL_AT(error, &value->place, "a Unix socket belongs in one sandbox's own `listen`"));
}

static bool read_proxy_listener(void *target, const struct node *value, struct error *error)
{
    struct gateway_config *config = target;
    return read_shared_listener(config, value, &config->proxy, error);
}

static bool read_dns_listener(void *target, const struct node *value, struct error *error)
{
    struct gateway_config *config = target;
    return read_shared_listener(config, value, &config->dns, error);
}

static bool read_listen(void *target, const struct node *value, struct error *error)
{
    static const struct node_key KEYS[] = {
        {"proxy", read_proxy_listener}, {"dns", read_dns_listener}, {"metrics", NULL}, {0}};
    return node_read_keys(value, KEYS, target, error);
}

static bool read_audit_file(void *target, const struct node *value, struct error *error)
{
    struct gateway_config *config = target;
    return node_to_path(&config->arena, value, &config->audit_file, error);
}

static bool read_audit(void *target, const struct node *value, struct error *error)
{
    static const struct node_key KEYS[] = {{"file", read_audit_file}, {0}};
    return node_read_keys(value, KEYS, target, error);
}

static bool read_state(void *target, const struct node *value, struct error *error)
{
    struct gateway_config *config = target;
    return node_to_path(&config->arena, value, &config->state, error);
}

static bool read_secret(void *target, const struct node *value, struct error *error)
{
    struct gateway_config *config = target;
    return secret_config_read_lent(&config->arena, value, &config->secrets, error);
}

static bool read_secrets(void *target, const struct node *value, struct error *error)
{
    return node_read_entries(value, read_secret, target, error);
}

static bool read_ca_file(void *target, const struct node *value, struct error *error)
{
    struct gateway_config *config = target;
    bool is_key = strcmp(value->key->text, "key") == 0;
    return node_to_path(&config->arena, value, is_key ? &config->ca_key : &config->ca_certificate,
                        error);
}

static bool read_ca(void *target, const struct node *value, struct error *error)
{
    static const struct node_key KEYS[] = {
        {"certificate", read_ca_file}, {"key", read_ca_file}, {0}};
    return node_read_keys(value, KEYS, target, error) &&
           (value->children.count == 2 ||
            FAIL_AT(error, &value->place, "`ca` needs `certificate` and `key`"));
}

static bool read_control(void *target, const struct node *value, struct error *error)
{
    struct gateway_config *config = target;
    return node_to_path(&config->arena, value, &config->control, error);
}

static bool read_alert_command(void *target, const struct node *value, struct error *error)
{
    struct gateway_config *config = target;
    return source_read_command(&config->arena, value, VECTOR_ADD(&config->arena, &config->alerts),
                               error);
}

/* A URL alone stands for {url: URL}. */
static bool read_webhook(void *target, const struct node *value, struct error *error)
{
    struct gateway_config *config = target;
    struct node key = {NODE_TEXT, value->place, "url"}, url = *value;
    struct node map = {NODE_MAP, value->place, .children = {&url, 1}, .key = value->key};
    url.key = &key;
    return source_read_helper(&config->arena, value->kind == NODE_TEXT ? &map : value,
                              VECTOR_ADD(&config->arena, &config->alerts), error);
}

static bool read_alerts(void *target, const struct node *value, struct error *error)
{
    static const struct node_key KEYS[] = {
        {"command", read_alert_command}, {"webhook", read_webhook}, {0}};
    return node_read_keys(value, KEYS, target, error);
}

/* `listen` is read before the sandboxes that rely on it. */
static const struct node_key GATEWAY_KEYS[] = {
    {"version", node_read_version},
    {"state", read_state},
    {"audit", read_audit},
    {"upstream", gateway_read_upstream},
    {"listen", read_listen},
    {"sandboxes", read_sandboxes},
    {"control", read_control},
    {"findings", read_alerts},
    {"workers", NULL},
    {"baseline", NULL},
    {"secrets", read_secrets},
    {"ca", read_ca},
    {0},
};

static bool read_gateway_file(struct gateway_config *config, const char *path, struct error *error)
{
    SCOPED_BUFFER yaml = {0};
    config->path = arena_text(&config->arena, slice_of(path));
    if (!file_read(path, CONFIG_FILE_LIMIT, &yaml, error))
        return false;
    const struct node *root = node_parse(&config->arena, config->path, buffer_slice(&yaml), error);
    return root && node_read_keys(root, GATEWAY_KEYS, config, error);
}

static void fill_defaults(struct gateway_config *config)
{
    const char *xdg = getenv("XDG_STATE_HOME");
    const char *log_folder = config->state;
    if (!config->state && xdg && xdg[0] == '/') {
        log_folder = config->state = arena_printf(&config->arena, "%s/exitgate", xdg);
    } else if (!config->state && geteuid() != 0) {
        log_folder = config->state = path_resolve(&config->arena, ".", "~/.local/state/exitgate");
    } else if (!config->state) {
        config->state = "/var/lib/exitgate";
        log_folder = "/var/log/exitgate";
    }
    if (!config->audit_file)
        config->audit_file = arena_printf(&config->arena, "%s/audit.jsonl", log_folder);
}

struct gateway_config *gateway_config_load(const char *path, struct error *error)
{
    struct gateway_config *config = NEW(struct gateway_config);
    if (path && !read_gateway_file(config, path, error)) {
        gateway_config_free(config);
        return NULL;
    }
    fill_defaults(config);
    return config;
}

void gateway_config_free(struct gateway_config *config)
{
    if (config)
        arena_free(&config->arena);
    free(config);
}
