/* `allow`: one more rule for a sandbox or a gate, for this run. */
#include "operations/operations.h"
#include "policy/host_service.h"
#include "store/orders.h"

enum {
    TIMEOUT_MS = 30 * 1000
};

bool operation_allow(const char *name, const char *rule, uint64_t duration_ms, struct error *error)
{
    AUTO_ENTRY struct sandbox_entry entry = {0};
    if (!registry_find(&entry, name, error))
        return false;
    AUTO_JSON json_t *order = json_pack("{ss so sI}", "order", "allow", "rule", json_text(rule),
                                        "for_ms", (json_int_t)duration_ms);
    AUTO_JSON json_t *answer = orders_send(&entry, order, NULL, TIMEOUT_MS, error);
    struct rule parsed;
    struct error ignored;
    if (answer && rule_parse(rule, false, &parsed, &ignored))
        host_service_warn(&parsed);
    return answer != NULL;
}
