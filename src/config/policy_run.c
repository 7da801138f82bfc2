/* `run`: what the command of `exitgate run` may see. */
#include "config/policy_file.h"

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

static bool read_paths(void *target, const struct node *value, struct error *error)
{
    struct policy *policy = target;
    struct run_config *run = &policy->run;
    struct slice key = slice_of(value->key->text);
    text_list *list = slice_is(key, "hide")     ? &run->hide
                      : slice_is(key, "expose") ? &run->expose
                      : slice_is(key, "mask")   ? &run->mask
                                                : &run->write;
    return node_read_items(value, read_path, &(struct list_draft){&policy->arena, list}, error);
}

static bool read_write(void *target, const struct node *value, struct error *error)
{
    if (value->kind != NODE_TEXT && !value->children.count)
        return FAIL_AT(error, &value->key->place,
                       "`write` needs a folder; to leave all writable, leave it out");
    return read_paths(target, value, error);
}

static bool read_nested(void *target, const struct node *value, struct error *error)
{
    return node_to_bool(value, &((struct policy *)target)->run.nests, error);
}

static bool read_keep_env(void *target, const struct node *value, struct error *error)
{
    struct policy *policy = target;
    struct list_draft draft = {&policy->arena, &policy->run.keep_env};
    return node_read_items(value, read_variable_pattern, &draft, error);
}

bool policy_read_run(void *target, const struct node *value, struct error *error)
{
    static const struct node_key KEYS[] = {
        {"hide", read_paths},
        {"expose", read_paths},
        {"mask", read_paths},
        {"keep_env", read_keep_env},
        {"write", read_write},
        {"nested", read_nested},
        {0},
    };
    struct policy_file *file = target;
    const struct node *nested = node_get(value, "nested");
    if (!node_read_keys(value, KEYS, file->policy, error))
        return false;
    if (nested)
        policy_claim_single(file, "nested", file->policy->run.nests ? "true" : "false",
                            &nested->place);
    return true;
}
