#include "config/policy.h"

#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "config/policy_file.h"

enum { FILE_LIMIT = 64 };

/* One file's word on a setting that has a single value. */
struct claim {
    uint64_t file;
    const char *value;
    struct place place;
};

struct single {
    const char *name;
    VECTOR(struct claim) claims; /* that no file has overridden */
};

struct policy_load {
    struct arena trees;
    struct policy_file files[FILE_LIMIT];
    size_t file_count;
    struct table singles, pins;
    VECTOR(struct single *) disputed;
};

struct policy *policy_create(void)
{
    return NEW(struct policy);
}

void policy_free(struct policy *policy)
{
    if (policy)
        arena_free(&policy->arena);
    free(policy);
}

void policy_digest_add(struct policy *policy, struct slice text)
{
    SCOPED_BUFFER input = {0};
    buffer_add_text(&input, policy->digest);
    buffer_add(&input, text);
    uint8_t sum[SHA256_DIGEST_LENGTH];
    SHA256((const uint8_t *)buffer_slice(&input).data, buffer_size(&input), sum);
    for (size_t i = 0; i < sizeof policy->digest / 2; i++)
        snprintf(policy->digest + 2 * i, 3, "%02x", sum[i]);
}

void policy_claim_single(struct policy_file *file, const char *name, const char *value,
                         const struct place *place)
{
    struct policy_load *load = file->load;
    struct single *single = table_get(&load->singles, slice_of(name));
    if (!single) {
        single = ARENA_NEW(&load->trees, struct single);
        single->name = name;
        table_put(&load->singles, slice_of(name), single);
    }
    size_t kept = 0;
    VECTOR_EACH (claim, &single->claims)
        if (!(claim->file & file->extended))
            single->claims.items[kept++] = *claim;
    single->claims.count = kept;
    *VECTOR_ADD(&load->trees, &single->claims) = (struct claim){file->bit, value, *place};
    if (kept)
        *VECTOR_ADD(&load->trees, &load->disputed) = single;
}

static bool check_singles(const struct policy_load *load, struct error *error)
{
    VECTOR_EACH (single, &load->disputed)
        VECTOR_EACH (claim, &(*single)->claims)
            if (strcmp(claim->value, (*single)->claims.items[0].value) != 0)
                return FAIL_AT(error, &claim->place,
                               "two extended files disagree about `%s`; set it in the file that "
                               "extends them",
                               (*single)->name);
    return true;
}

static bool read_inspect(void *target, const struct node *value, struct error *error)
{
    static const char *const WORDS[] = {"needed", "all", NULL};
    struct policy_file *file = target;
    unsigned choice = 0;
    if (!node_to_choice(value, WORDS, &choice, error))
        return false;
    policy_claim_single(file, "inspect", value->text, &value->place);
    file->policy->inspect_all = choice == 1;
    return true;
}

static bool read_explain(void *target, const struct node *value, struct error *error)
{
    struct policy_file *file = target;
    bool explain = true;
    if (!node_to_bool(value, &explain, error))
        return false;
    policy_claim_single(file, "explain", value->text, &value->place);
    file->policy->secretive = !explain;
    return true;
}

static bool read_quota(void *target, const struct node *value, struct error *error)
{
    struct policy_file *file = target;
    if (!quota_read(&file->policy->arena, value, file->label, &file->policy->quota, error))
        return false;
    VECTOR_EACH (limit, &value->children)
        policy_claim_single(file, arena_printf(&file->load->trees, "limits: %s", limit->key->text),
                            limit->text, &limit->place);
    return true;
}

struct pin_draft {
    struct arena *arena;
    address_list addresses;
    struct buffer text;
};

static bool read_pinned_address(void *target, const struct node *value, struct error *error)
{
    struct pin_draft *draft = target;
    struct host host;
    if (!node_expect_text(value, error))
        return false;
    if (host_parse(slice_of(value->text), &host) || !host.is_address)
        return FAIL_AT(error, &value->place, "`%s` is not a plain IP address", value->text);
    *VECTOR_ADD(draft->arena, &draft->addresses) = host.address;
    buffer_printf(&draft->text, "%s ", host.text);
    return true;
}

static struct pin *pin_named(struct policy_file *file, const char *name)
{
    struct policy *policy = file->policy;
    size_t *index = table_get(&file->load->pins, slice_of(name));
    if (!index) {
        index = ARENA_NEW(&file->load->trees, size_t);
        *index = policy->pins.count;
        VECTOR_ADD(&policy->arena, &policy->pins)->name = name;
        table_put(&file->load->pins, slice_of(name), index);
    }
    return &policy->pins.items[*index];
}

static bool read_pin(void *target, const struct node *value, struct error *error)
{
    struct policy_file *file = target;
    struct arena *trees = &file->load->trees;
    const struct node *key = value->key;
    struct pattern pattern;
    if (!pattern_parse(&file->policy->arena, key->text, &key->place, PORTS_WEB, &pattern, error))
        return false;
    if (pattern.kind != PATTERN_NAME || strchr(key->text, ':'))
        return FAIL_AT(error, &key->place, "`hosts` pins plain names, and `%s` is not one",
                       key->text);
    struct pin *pin = pin_named(file, pattern.name);
    if (pin->place.file == key->place.file)
        return FAIL_AT(error, &key->place, "`%s` is also pinned on line %u", pattern.name,
                       pin->place.line);

    struct pin_draft draft = {.arena = &file->policy->arena};
    bool read = node_read_items(value, read_pinned_address, &draft, error);
    policy_claim_single(file, arena_printf(trees, "hosts: %s", pattern.name),
                        arena_text(trees, buffer_slice(&draft.text)), &key->place);
    buffer_free(&draft.text);
    pin->place = key->place;
    pin->addresses = draft.addresses;
    return read && (draft.addresses.count ||
                    FAIL_AT(error, &key->place, "`%s` needs an address", key->text));
}

static bool read_hosts(void *target, const struct node *value, struct error *error)
{
    return node_read_entries(value, read_pin, target, error);
}

struct list_draft {
    struct arena *arena;
    text_list *list;
};

static bool read_path(void *target, const struct node *value, struct error *error)
{
    struct list_draft *draft = target;
    return node_to_path(draft->arena, value, VECTOR_ADD(draft->arena, draft->list), error);
}

static bool read_variable_pattern(void *target, const struct node *value, struct error *error)
{
    struct list_draft *draft = target;
    if (!node_expect_text(value, error))
        return false;
    if (strpbrk(value->text, "= ,$"))
        return FAIL_AT(error, &value->place, "expected the name of one variable");
    *VECTOR_ADD(draft->arena, draft->list) = arena_text(draft->arena, slice_of(value->text));
    return true;
}

static bool read_hide(void *target, const struct node *value, struct error *error)
{
    struct policy *policy = target;
    struct list_draft draft = {&policy->arena, &policy->run.hide};
    return node_read_items(value, read_path, &draft, error);
}

static bool read_expose(void *target, const struct node *value, struct error *error)
{
    struct policy *policy = target;
    struct list_draft draft = {&policy->arena, &policy->run.expose};
    return node_read_items(value, read_path, &draft, error);
}

static bool read_masked(void *target, const struct node *value, struct error *error)
{
    struct policy *policy = target;
    struct list_draft draft = {&policy->arena, &policy->run.mask};
    return node_read_items(value, read_path, &draft, error);
}

static bool read_keep_env(void *target, const struct node *value, struct error *error)
{
    struct policy *policy = target;
    struct list_draft draft = {&policy->arena, &policy->run.keep_env};
    return node_read_items(value, read_variable_pattern, &draft, error);
}

static bool read_run(void *target, const struct node *value, struct error *error)
{
    static const struct node_key KEYS[] = {
        {"hide", read_hide},         {"expose", read_expose}, {"mask", read_masked},
        {"keep_env", read_keep_env}, {"write", NULL},         {0},
    };
    struct policy_file *file = target;
    return node_read_keys(value, KEYS, file->policy, error);
}

static const struct policy_file *load_file(struct policy *policy, struct policy_load *load,
                                           const char *path, const char *label,
                                           const struct place *named_at, struct error *error);

static bool read_extended_file(void *target, const struct node *value, struct error *error)
{
    struct policy_file *file = target;
    const char *path = NULL;
    if (!node_to_path(&file->policy->arena, value, &path, error))
        return false;
    if (!strpbrk(value->text, "/."))
        return policy_add_preset(file->policy, value->text + (value->text[0] == '@'), &value->place,
                                 error);

    struct slice label = slice_of(value->text);
    slice_drop_prefix(&label, "./");
    const struct policy_file *extended =
        load_file(file->policy, file->load, path, label.data, &value->place, error);
    if (!extended)
        return false;
    if (!extended->finished)
        return FAIL_AT(error, &value->place, "`%s` extends this file in turn", value->text);
    file->extended |= extended->bit | extended->extended;
    return true;
}

static bool read_extends(void *target, const struct node *value, struct error *error)
{
    return node_read_items(value, read_extended_file, target, error);
}

/* `extends` is read before the keys that override it. */
static const struct node_key POLICY_KEYS[] = {
    {"version", node_read_version},
    {"extends", read_extends},
    {"allow", policy_read_allow},
    {"deny", policy_read_deny},
    {"hosts", read_hosts},
    {"secrets", policy_read_secrets},
    {"inspect", read_inspect},
    {"run", read_run},
    {"explain", read_explain},
    {"detect", policy_read_detect},
    {"unlisted", NULL},
    {"limits", read_quota},
    {"tests", NULL},
    {0},
};

/* A file that two others extend is read once. */
static const struct policy_file *load_file(struct policy *policy, struct policy_load *load,
                                           const char *path, const char *label,
                                           const struct place *named_at, struct error *error)
{
    const char *real_path = path_real(&load->trees, path);
    for (size_t i = 0; real_path && i < load->file_count; i++)
        if (strcmp(load->files[i].real_path, real_path) == 0)
            return &load->files[i];

    SCOPED_BUFFER yaml = {0};
    if (load->file_count == FILE_LIMIT)
        error_set(error, "a policy may be made of at most %d files", FILE_LIMIT);
    if (load->file_count == FILE_LIMIT || !file_read(path, CONFIG_FILE_LIMIT, &yaml, error)) {
        if (named_at)
            place_error(error, named_at, "%s", error->text);
        return NULL;
    }
    policy_digest_add(policy, buffer_slice(&yaml));

    struct policy_file *file = &load->files[load->file_count];
    *file = (struct policy_file){.policy = policy,
                                 .load = load,
                                 .label = label,
                                 .real_path = real_path ? real_path : path,
                                 .bit = (uint64_t)1 << load->file_count};
    load->file_count++;
    *VECTOR_ADD(&policy->arena, &policy->files) =
        arena_text(&policy->arena, slice_of(file->real_path));
    const struct node *root = node_parse(&load->trees, arena_text(&policy->arena, slice_of(path)),
                                         buffer_slice(&yaml), error);
    file->finished = root && node_read_keys(root, POLICY_KEYS, file, error);
    return file->finished ? file : NULL;
}

bool policy_load(struct policy *policy, const char *path, const char *label, struct error *error)
{
    struct policy_load load = {0};
    bool loaded = load_file(policy, &load, path, label, NULL, error) && check_singles(&load, error);
    table_free(&load.singles, NULL);
    table_free(&load.pins, NULL);
    arena_free(&load.trees);
    return loaded;
}
