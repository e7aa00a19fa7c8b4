#include "wire/public_prefix.h"

#include "base/text.h"

enum {
    REST_MIN = 16 /* in anything shorter, it may be a chance and a good part of the secret */
};

/* Each comes before any that it begins with. */
/* clang-format off */
static const char *const prefixes[] = {
    "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_",         /* GitHub */
    "glpat-", "gldt-", "glcbt-", "glptt-", "gloas-",               /* GitLab */
    "sk-ant-api03-", "sk-ant-oat01-", "sk-ant-admin01-", "sk-ant-", /* Anthropic */
    "sk-or-v1-",                                                   /* OpenRouter */
    "sk-proj-", "sk-svcacct-", "sk-admin-", "sk-",                 /* OpenAI, and its imitators */
    "AIza", "ya29.",                                               /* Google */
    "hf_", "gsk_", "xai-", "pplx-", "r8_",                         /* other hosts of models */
    "npm_", "pypi-", "rubygems_", "dckr_pat_", "dckr_oat_",        /* registries */
    "xoxb-", "xoxp-", "xapp-",                                     /* Slack */
    "sk_live_", "sk_test_", "rk_live_", "rk_test_",                /* Stripe */
    "hvs.", "hvb.",                                                /* Vault */
};
/* clang-format on */

const char *public_prefix_of(const char *value)
{
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts_with(value, prefixes[i]) && strlen(value) >= strlen(prefixes[i]) + REST_MIN)
            return prefixes[i];
    return "";
}

size_t public_prefix_at_end(const uint8_t *bytes, size_t length)
{
    size_t longest = 0;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        size_t size = strlen(prefixes[i]);
        if (size <= length && memcmp(bytes + length - size, prefixes[i], size) == 0)
            longest = MAX(longest, size);
    }
    return longest;
}
