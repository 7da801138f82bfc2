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

bool policy_read_run(void *target, const struct node *value, struct error *error)
{
    static const struct node_key KEYS[] = {
        {"hide", read_hide},         {"expose", read_expose}, {"mask", read_masked},
        {"keep_env", read_keep_env}, {"write", NULL},         {0},
    };
    struct policy_file *file = target;
    return node_read_keys(value, KEYS, file->policy, error);
}
