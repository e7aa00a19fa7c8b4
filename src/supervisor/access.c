#include "supervisor/access.h"

#include <string.h>

#include "policy/file.h"

bool access_complete(struct access *access, struct error *error)
{
    char *proxy = getenv("BULKHEAD_UPSTREAM_PROXY");
    if (proxy && *proxy && !access->proxy.host[0] && !proxy_parse(&access->proxy, proxy, error))
        return fail(error, "BULKHEAD_UPSTREAM_PROXY: %s", error->text);
    return policy_add_ceilings(&access->policy, error) &&
           secrets_take(&access->secrets, &access->policy, error);
}

void access_free(struct access *access)
{
    policy_free(&access->policy);
    policy_free(&access->setup_policy);
    secrets_free(&access->secrets);
    explicit_bzero(&access->proxy, sizeof access->proxy);
}
