#include "network/access.h"

#include <string.h>

#include "policy/file.h"

static bool choose_proxy(struct proxy *proxy, struct error *error)
{
    char *url = getenv("BULKHEAD_UPSTREAM_PROXY");
    if (proxy->host[0] && !proxy->had_password)
        return true;
    if (!url || !*url)
        return !proxy->had_password ||
               fail_as(ERROR_INVALID, error,
                       "the proxy %s had a password, which is never stored; give it again with "
                       "--upstream-proxy or BULKHEAD_UPSTREAM_PROXY",
                       proxy->host);
    if (!proxy_parse(proxy, url, error))
        return fail_within(error, "BULKHEAD_UPSTREAM_PROXY");
    proxy->is_from_environment = true;
    return true;
}

bool access_complete(struct access *access, struct error *error)
{
    return choose_proxy(&access->proxy, error) && policy_add_ceilings(&access->policy, error) &&
           secrets_take(&access->secrets, &access->policy, &access->setup_policy, error);
}

void access_free(struct access *access)
{
    policy_free(&access->policy);
    policy_free(&access->setup_policy);
    narrowing_free(&access->narrowing);
    secrets_free(&access->secrets);
    buffer_free(&access->known_names);
    buffer_free(&access->authority);
    explicit_bzero(&access->proxy, sizeof access->proxy);
}
