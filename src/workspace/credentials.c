#include "workspace/credentials.h"

#include <ctype.h>
#include <fnmatch.h>

enum {
    TOKEN_LENGTH_MIN = 30, /* after its prefix */
    TOKEN_LOOKED_AT = 120
};

/* clang-format off */
static const char *const names[] = {
    /* The agents' own logins, and the settings in which they take keys. */
    "*credentials", "*credentials*.json", "auth.json", "*oauth*.json", "google_accounts.json",
    ".claude.json*", "settings*.json*", "config.toml", "*mcp*.json", "*token*.json",
    /* Other programs'. */
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".password-store", ".git",
    ".netrc", ".npmrc", ".pypirc", ".pgpass", ".env", ".env.*", "*.env", ".envrc", "hosts.yml",
    "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*.key", "*.p12", "*.pfx",
};

/* What stands before the random part of a token. */
static const char *const prefixes[] = {
    "sk-", "AIza", "ya29.", "1//0", "ghp_", "gho_", "ghu_", "ghs_", "github_pat_", "glpat-", "hf_",
    "npm_", "pypi-", "xoxb-", "xoxp-", "sk_live_", "eyJhbGci",
};
/* clang-format on */

bool credentials_go_by(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (fnmatch(names[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static bool is_token_character(char character)
{
    return isalnum((unsigned char)character) || (character && strchr("-_.+/", character));
}

/* A manual's sk-xxxxxxxx or sk-your-key-here has no mixture of letters and digits. */
static bool looks_random(const char *at, const char *end)
{
    size_t length = 0, digits = 0, letters = 0;
    for (; at < end && length < TOKEN_LOOKED_AT && is_token_character(*at); at++, length++) {
        digits += isdigit((unsigned char)*at) != 0;
        letters += isalpha((unsigned char)*at) && tolower((unsigned char)*at) != 'x';
    }
    return length >= TOKEN_LENGTH_MIN && digits > 0 && letters >= TOKEN_LENGTH_MIN / 3;
}

static const char *find(const char *from, const char *end, const char *text)
{
    return memmem(from, (size_t)(end - from), text, strlen(text));
}

static bool has_token(const char *bytes, const char *end, const char *prefix)
{
    for (const char *at = bytes; (at = find(at, end, prefix)); at++)
        if ((at == bytes || !isalnum((unsigned char)at[-1])) &&
            looks_random(at + strlen(prefix), end))
            return true;
    return false;
}

bool credentials_are_in(const char *bytes, size_t length, const char *const *values)
{
    const char *end = bytes + length;
    for (; *values; values++)
        if (find(bytes, end, *values))
            return true;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (has_token(bytes, end, prefixes[i]))
            return true;
    return find(bytes, end, "PRIVATE KEY-----") || find(bytes, end, "PRIVATE KEY BLOCK-----");
}
