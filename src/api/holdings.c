#include "api/holdings.h"

#include "api/ledger.h"

enum {
    HELD_MAX = 1000 /* of each kind, in one task */
};

/* By name, for all of them in one pass over the registry. */
static json_t *find_states(struct error *error)
{
    AUTO_JSON json_t *records = registry_list(error);
    json_t *states = records ? json_object() : NULL;
    size_t index;
    const json_t *record;
    json_array_foreach (records, index, record)
        json_object_set(states, text_at(record, "name"), value_at(record, "state"));
    return states;
}

json_t *holdings_here(struct error *error)
{
    AUTO_JSON json_t *entries = ledger_list(LEDGER_SANDBOXES), *states = find_states(error);
    json_t *sandboxes = states ? json_array() : NULL, *entry;
    size_t index;
    json_array_foreach (entries, index, entry) {
        const json_t *state = json_object_get(states, text_at(entry, "id"));
        json_object_del(entry, "token");
        json_object_del(entry, "traffic_token");
        json_object_set_new(entry, "runs", json_boolean(text_equal(text_of(state), "running")));
        if (state && !flag_at(entry, "is_starting") && !flag_at(entry, "is_builder"))
            json_array_append(sandboxes, entry);
    }
    return states ? json_pack("{so so}", "sandboxes", sandboxes, "templates",
                              ledger_list(LEDGER_TEMPLATES))
                  : NULL;
}

json_t *holdings_of(const struct server *server, struct error *error)
{
    struct front *front = server->settings->front;
    return front ? front->gather_holdings(front, error) : holdings_here(error);
}

void holdings_add(json_t *all, const json_t *claimed, const char *scope)
{
    static const char *const kinds[] = {"sandboxes", "templates"};
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        json_t *entry;
        size_t index;
        json_array_foreach (value_at(claimed, kinds[kind]), index, entry)
            if (index < HELD_MAX && id_is_in_scope(text_at(entry, "id"), scope))
                json_array_append(value_at(all, kinds[kind]), entry);
    }
}
