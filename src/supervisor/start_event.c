#include "supervisor/start_event.h"

#include "jail/launch.h"

json_t *jail_layers_json(void)
{
    struct jail_layers layers = jail_layers_found(NULL);
    return json_pack("{sb sb si}", "seccomp", true, "namespaces", layers.namespaces, "landlock_abi",
                     layers.landlock_abi);
}

bool start_event_write(struct event_log *log, const struct policy *policy, json_t *fields,
                       struct error *error)
{
    json_t *allow = json_array(), *deny = json_array();
    for (size_t i = 0; i < policy->count; i++)
        json_array_append_new(policy->rules[i].deny ? deny : allow,
                              json_text(policy->rules[i].text));
    json_object_update_new(fields, json_pack("{ss so so so}", "version", BULKHEAD_VERSION, "jail",
                                             jail_layers_json(), "allow", allow, "deny", deny));
    if (!event_log_open(log, error)) {
        json_decref(fields);
        return false;
    }
    return event_log_write(log, "start", fields) || fail(error, "%s", log->failure.text);
}
