/* The files of policies/, built into the binary. */
#include <string.h>

#include "base/spelling.h"
#include "config/policy_file.h"

#define PRESETS(X)                                                                                 \
    X(anthropic, "anthropic")                                                                      \
    X(crates, "crates")                                                                            \
    X(debian, "debian") X(docker_hub, "docker-hub") X(github, "github") X(go, "go")                \
        X(huggingface, "huggingface") X(maven, "maven") X(npm, "npm") X(openai, "openai")          \
            X(pypi, "pypi") X(rubygems, "rubygems")

#define EMBED(symbol, name)                                                                        \
    extern const char preset_##symbol[] __attribute__((visibility("hidden")));                     \
    __asm__(".pushsection .rodata\npreset_" #symbol ":\n.incbin \"policies/" name                  \
            ".yaml\"\n.byte 0\n.popsection");
PRESETS(EMBED)

#define ROW(symbol, name) {"@" name, preset_##symbol},
static const struct preset {
    const char *label, *yaml;
} TABLE[] = {PRESETS(ROW)};

static bool read_preset(struct policy *policy, const struct preset *preset, struct error *error)
{
    static const struct node_key KEYS[] = {{"allow", policy_read_allow}, {0}};
    SCOPED_ARENA tree = {0};
    struct policy_file file = {.policy = policy, .label = preset->label, .is_preset = true};
    policy_digest_add(policy, slice_of(preset->yaml));
    const struct node *root = node_parse(&tree, preset->label, slice_of(preset->yaml), error);
    return root && node_read_keys(root, KEYS, &file, error);
}

bool policy_add_preset(struct policy *policy, const char *name, const struct place *named_at,
                       struct error *error)
{
    struct spelling spelling = {.typed = name};
    SCOPED_BUFFER known = {0};
    for (size_t i = 0; i < COUNT_OF(TABLE); i++) {
        const char *candidate = TABLE[i].label + 1;
        if (strcmp(candidate, name) == 0) {
            bool added = policy->presets & 1U << i;
            policy->presets |= 1U << i;
            return added || read_preset(policy, &TABLE[i], error);
        }
        spelling_consider(&spelling, candidate);
        buffer_printf(&known, "%s%s", i ? ", " : "", candidate);
    }
    if (spelling.best)
        return FAIL_AT(error, named_at, "there is no preset `%s`; did you mean `%s`?", name,
                       spelling.best);
    return FAIL_AT(error, named_at,
                   "there is no preset `%s`; a file is written ./%s, and the presets are %s", name,
                   name, buffer_text(&known));
}
