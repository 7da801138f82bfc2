#include "base/token.h"

#include "base/memory.h"

/* The longer of two prefixes comes first. */
static const char *const VENDOR_PREFIXES[] = {
    "github_pat_",
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "glpat-",
    "npm_",
    "pypi-",
    "hf_",
    "sk-ant-api03-",
    "sk-ant-oat01-",
    "sk-ant-admin01-",
    "sk-ant-",
    "sk-proj-",
    "sk-svcacct-",
    "sk-admin-",
    "sk-or-v1-",
    "sk-",
    "sk_live_",
    "sk_test_",
    "rk_live_",
    "rk_test_",
    "xoxb-",
    "xoxp-",
    "xapp-",
    "AKIA",
    "ASIA",
    "AIza",
    "ya29.",
    "hvs.",
    "dop_v1_",
    "dckr_pat_",
    "SG.",
    "eyJ",
    "Bearer ",
};

size_t token_vendor_prefix_size(struct slice value)
{
    for (size_t i = 0; i < COUNT_OF(VENDOR_PREFIXES); i++)
        if (slice_starts_with(value, VENDOR_PREFIXES[i]) && value.size > strlen(VENDOR_PREFIXES[i]))
            return strlen(VENDOR_PREFIXES[i]);
    return 0;
}
