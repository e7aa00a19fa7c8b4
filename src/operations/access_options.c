#include "operations/access_options.h"

#include "network/hosts.h"
#include "policy/file.h"

bool add_allow(void *field, const char *value, struct error *error)
{
    return policy_add(field, value, false, "", error);
}

bool add_deny(void *field, const char *value, struct error *error)
{
    return policy_add(field, value, true, "", error);
}

bool add_policy_file(void *field, const char *value, struct error *error)
{
    return policy_add_file(field, value, error);
}

bool add_secret(void *field, const char *value, struct error *error)
{
    return secrets_add(field, value, error);
}

bool add_setup_secret(void *field, const char *value, struct error *error)
{
    return secrets_add_for_setup(field, value, error);
}

bool set_secret_header(void *field, const char *value, struct error *error)
{
    return secrets_set_header(field, value, error);
}

bool add_unmasked(void *field, const char *value, struct error *error)
{
    return secrets_add_unmasked(field, value, error);
}

bool set_name_range(void *field, const char *value, struct error *error)
{
    return hosts_parse_range(value, field, error);
}

bool set_secret_command(void *field, const char *value, struct error *error)
{
    return secrets_set_command(field, value, error);
}

/* The value lies in our own argv, where the credentials are to be overwritten. */
bool set_proxy(void *field, const char *value, struct error *error)
{
    return proxy_parse(field, (char *)value, error);
}

bool set_log_quota(void *field, const char *value, struct error *error)
{
    return set_size(field, value, error) &&
           (*(uint64_t *)field >= 4 * KIB ||
            fail(error, "it must be 4K or more; a size takes K, M or G, as in 1G"));
}
