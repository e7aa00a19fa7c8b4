#include "api/egress.h"

#include "network/narrowing.h"
#include "wire/http_message.h"

#define ALL_PORTS ":1-65535"

enum {
    ENTRIES_MAX = 256,
    IP4_PREFIX_BITS = 96
};

struct ranges {
    struct range items[ENTRIES_MAX];
    size_t count;
};

struct range_text {
    char text[INET6_ADDRSTRLEN + 8];
};

static struct range_text format_range(const struct range *range)
{
    struct range_text out;
    bool is_ip4 = address_is_ip4(&range->base) && range->bits >= IP4_PREFIX_BITS;
    text_format(out.text, sizeof out.text, "%s/%u", address_format(&range->base).text,
                range->bits - (is_ip4 ? IP4_PREFIX_BITS : 0));
    return out;
}

static bool holds(const struct range *outer, const struct range *inner)
{
    return outer->bits <= inner->bits && range_contains(outer, &inner->base);
}

/* Halves it until each part is wholly allowed or not at all. */
static void deny_all_but(struct range denied, const struct ranges *allowed, json_t *rules)
{
    bool holds_some = false;
    for (size_t i = 0; i < allowed->count; i++) {
        if (holds(&allowed->items[i], &denied))
            return;
        holds_some |= holds(&denied, &allowed->items[i]);
    }
    if (!holds_some) {
        json_array_append_new(rules, json_string(format_range(&denied).text));
        return;
    }
    uint8_t *byte = &denied.base.bytes[denied.bits / 8], bit = 0x80 >> denied.bits % 8;
    denied.bits++;
    *byte &= (uint8_t)~bit;
    deny_all_but(denied, allowed, rules);
    *byte |= bit;
    deny_all_but(denied, allowed, rules);
}

static void allow(const char *host, const char *suffix, json_t *rules)
{
    json_array_append_new(rules, json_sprintf("%s" ALL_PORTS "%s", host, suffix));
    json_array_append_new(rules, json_sprintf("udp://%s" ALL_PORTS "%s", host, suffix));
}

/* Whether a name may resolve to a local address is left to the operator's rules. */
static bool allow_name(const char *name, json_t *rules, struct error *error)
{
    struct rule rule;
    if (strpbrk(name, ":/=@ ") || !rule_parse(name, false, &rule, error))
        return fail(error, "allowOut: '%.100s' is not an address, a range, a name or *.name", name);
    allow(name, "", rules);
    allow(name, "=0.0.0.0/0", rules);
    return true;
}

static bool check_list(const json_t *list, const char *name, struct error *error)
{
    return !list || json_is_null(list) ||
           (json_is_array(list) && json_array_size(list) <= ENTRIES_MAX) ||
           fail(error, "%s must be a list of at most %d", name, ENTRIES_MAX);
}

static bool translate_lists(const json_t *request, bool is_cut_off, json_t *narrowing,
                            struct error *error)
{
    const json_t *allow_out = value_at(request, "allowOut"),
                 *deny_out = value_at(request, "denyOut");
    AUTO_JSON json_t *allows = json_array(), *denials = json_array();
    AUTO_FREE struct ranges *allowed = allocate(1, sizeof *allowed);
    struct range range;
    if (!check_list(allow_out, "allowOut", error) || !check_list(deny_out, "denyOut", error))
        return false;
    bool allows_all = false;
    for (size_t i = 0; i < json_array_size(allow_out); i++) {
        if (range_parse(text_in(allow_out, i), &range, error)) {
            allow(format_range(&range).text, "", allows);
            allowed->items[allowed->count++] = range;
            allows_all |= range.bits <= IP4_PREFIX_BITS && address_is_ip4(&range.base);
        } else if (!allow_name(text_in(allow_out, i), allows, error)) {
            return false;
        }
    }
    for (size_t i = 0; i < json_array_size(deny_out); i++) {
        if (!range_parse(text_in(deny_out, i), &range, error))
            return fail(error, "denyOut: '%.100s' is not an address or a range",
                        text_in(deny_out, i));
        is_cut_off |= range.bits <= IP4_PREFIX_BITS && address_is_ip4(&range.base);
        deny_all_but(range, allowed, denials);
    }
    if (!is_cut_off && allowed->count < json_array_size(allow_out))
        return fail(error, "names in allowOut need 0.0.0.0/0 in denyOut");
    bool is_list = is_cut_off && !allows_all;
    json_object_set(narrowing, is_list ? "allow" : "deny", is_list ? allows : denials);
    return true;
}

static bool add_headers(const char *host, const json_t *headers, struct egress *egress,
                        struct error *error)
{
    const char *name;
    const json_t *value;
    if (strpbrk(host, "*/@=, "))
        return fail(error, "rules: '%.100s' is not one exact host name", host);
    json_object_foreach ((json_t *)headers, name, value) {
        const char *text = text_of(value);
        if (strstr(text, "${e2b."))
            return fail(error, "rules: ${e2b...} is not served here; give the value itself");
        if (!*text || strlen(text) > SECRET_VALUE_MAX || !http_is_value(text))
            return fail(error, "rules: the value of %.100s must be one line of up to %zu KiB", name,
                        SECRET_VALUE_MAX / KIB);
        json_array_append_new(value_at(egress->narrowing, "headers"),
                              json_pack("{ss ss}", "host", host, "name", name));
        json_array_append(egress->values, (json_t *)value);
    }
    return true;
}

static bool translate_rules(const json_t *rules, struct egress *egress, struct error *error)
{
    const char *host;
    const json_t *list, *rule;
    size_t index;
    struct secrets trial = {0};
    json_object_foreach ((json_t *)rules, host, list) {
        AUTO_JSON json_t *headers = json_object();
        json_array_foreach (list, index, rule)
            json_object_update(headers, value_at(rule, "transform.headers"));
        if (!add_headers(host, headers, egress, error))
            return false;
    }
    bool is_valid = narrowing_declare_headers(egress->narrowing, &trial, error);
    secrets_free(&trial);
    return is_valid || fail_within(error, "rules");
}

static bool translate(const json_t *request, bool is_cut_off, struct egress *egress,
                      struct error *error)
{
    static const char *const unserved[] = {"egressProxy", "dnsServers"};
    static const char *const shown[] = {"allowOut", "denyOut", "allowPublicTraffic",
                                        "maskRequestHost"};
    struct narrowing trial = {0};
    for (size_t i = 0; i < COUNT_OF(unserved); i++)
        if (json_object_size(value_at(request, unserved[i])) +
            json_array_size(value_at(request, unserved[i])))
            return fail(error, "%s is not served here; the server's operator chooses that",
                        unserved[i]);
    if (!http_is_value(text_at(request, "maskRequestHost")))
        return fail(error, "maskRequestHost is not a host");
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        if (!json_is_null(value_at(request, shown[i])))
            json_object_set(egress->shown, shown[i], value_at(request, shown[i]));
    bool is_valid = translate_lists(request, is_cut_off, egress->narrowing, error) &&
                    translate_rules(value_at(request, "rules"), egress, error) &&
                    narrowing_parse(egress->narrowing, &trial, error);
    narrowing_free(&trial);
    return is_valid;
}

bool egress_translate(const json_t *request, bool is_cut_off, struct egress *egress,
                      struct error *error)
{
    *egress = (struct egress){json_pack("{si s[]}", "schema", JSON_SCHEMA, "headers"), json_array(),
                              json_object()};
    return translate(request, is_cut_off, egress, error) ||
           fail_as(ERROR_INVALID, error, "network: %s", error->text);
}

void egress_free(struct egress *egress)
{
    json_decref(egress->narrowing);
    json_decref(egress->values);
    json_decref(egress->shown);
}
