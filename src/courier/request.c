#include "courier/request.h"

#include <strings.h>

#include "base/text.h"

static bool is_named(struct field field, const char *name)
{
    return strcasecmp(field.name, name) == 0;
}

/* What goes out is our own spelling of the name that was dialled. */
static bool check_authority(const struct conversation *conversation, const char *authority,
                            struct outgoing_request *out)
{
    char host[NAME_SIZE + 1], name[NAME_SIZE];
    size_t length = strcspn(authority, ":");
    const char *digits = authority[length] ? authority + length + 1 : NULL;
    uint64_t port = conversation->port;
    bool is_usual = port == (conversation->is_secure ? 443 : 80);
    bool is_same = text_format(host, sizeof host, "%.*s", (int)length, authority) &&
                   name_canonical(host, name) && text_equal(name, conversation->name) &&
                   (!digits || text_to_number(digits, strlen(digits), UINT16_MAX, &port)) &&
                   port == conversation->port;
    text_format(out->authority, sizeof out->authority, "%s:%u", conversation->name,
                conversation->port);
    if (*authority ? !digits : is_usual)
        out->authority[strlen(conversation->name)] = '\0';
    out->refusal = REQUEST_FOR_OTHER_HOST;
    return is_same || !*authority ||
           fail(&out->why, "denied a request to %s:%u: its Host is %.100s; connect to that instead",
                conversation->name, conversation->port, authority);
}

static bool check_rules(const struct conversation *conversation, const char *method,
                        const char *target, struct outgoing_request *out)
{
    struct destination to = conversation_destination(conversation);
    struct verdict verdict =
        policy_judge_request(conversation->courier->policy, &to, method, target);
    if (verdict.decision == ALLOWED)
        return true;
    out->refusal = REQUEST_AGAINST_POLICY;
    out->judged_method = method;
    out->judged_target = target;
    verdict_explain(verdict, &to, method, target, &out->why);
    return false;
}

/* Nobody knows which overrides the server heeds, so the rules must allow each reading. */
static bool check_policy(const struct conversation *conversation, const struct http_message *head,
                         struct outgoing_request *out)
{
    if (!check_rules(conversation, head->method, head->target, out))
        return false;
    if (!overrides_find(head, &out->overrides, &out->why)) {
        out->refusal = REQUEST_WITH_AMBIGUOUS_OVERRIDE;
        return fail(&out->why, "denied a request to %s: %s", conversation->name, out->why.text);
    }
    const char *method = out->overrides.method, *target = out->overrides.target;
    return (!*method || check_rules(conversation, method, head->target, out)) &&
           (!target || check_rules(conversation, head->method, target, out)) &&
           (!*method || !target || check_rules(conversation, method, target, out));
}

static void add_range(const struct http_message *head, struct field field,
                      struct exchange *exchange, struct buffer *fields)
{
    struct range_text wider;
    if (exchange->had_range)
        return;
    exchange->had_range = true;
    if (!strcasestr(field.value, "bytes"))
        fields_add(fields, field.name, field.value);
    else if (text_equal(head->method, "GET") &&
             byte_range_widen(&exchange->range, field.value, mask_reach(&exchange->filter.mask),
                              &wider))
        fields_add(fields, field.name, wider.text);
}

/* Asks for the reply in a form in which an echo can be seen. False if the field has no part in
 * that. */
static bool rewrite_for_masking(const struct http_message *head, struct field field,
                                struct exchange *exchange, struct buffer *fields)
{
    if (is_named(field, "range"))
        add_range(head, field, exchange, fields);
    else if (http_names_alike(field.name, "grpc-accept-encoding"))
        fields_add(fields, field.name, "identity");
    else
        return http_names_alike(field.name, "accept-encoding") ||
               http_names_alike(field.name, "sec-websocket-extensions") ||
               http_names_alike(field.name, "request-range");
    return true;
}

static void rewrite_fields(const struct conversation *conversation, const struct http_message *head,
                           struct exchange *exchange, struct outgoing_request *out)
{
    struct buffer *fields = &out->fields;
    struct fields rest = head->fields;
    bool is_masked = exchange->filter.mask.secrets != 0;
    for (struct field field; fields_next(&rest, &field);) {
        if (is_masked && rewrite_for_masking(head, field, exchange, fields))
            continue;
        if (conversation->is_secure)
            placeholders_add_field(&out->placeholders, conversation, field, fields);
        else
            fields_add(fields, field.name, field.value);
    }
    if (conversation->is_secure)
        placeholders_add_imposed(&out->placeholders, conversation, fields);
    if (is_masked)
        fields_add(fields, "Accept-Encoding", "identity");
    exchange->secrets_used = out->placeholders.replaced;
}

static bool check_secrets(const struct conversation *conversation, uint64_t used,
                          struct outgoing_request *out)
{
    out->refusal = REQUEST_WITHOUT_SECRET;
    for (; used; used &= used - 1) {
        const struct courier *courier = conversation->courier;
        const struct held_secret *secret = &courier->vault.secrets[__builtin_ctzll(used)];
        if (!conversation_may_use(conversation, secret))
            return fail(&out->why, "denied a request to %s: the secret %s is %s for use in --setup",
                        conversation->name, secret->variable,
                        secret->is_for_setup ? "only" : "not");
        if (!secret_is_available(secret) && secret_is_imposed(secret))
            return fail(&out->why,
                        "denied a request to %s: the value of its header %s is never stored, and "
                        "is gone; the API's client must set the sandbox's network again",
                        conversation->name, secret->headers[0]);
        if (!secret_is_available(secret))
            return fail(&out->why,
                        "denied a request to %s: the secret %s could not be renewed; its "
                        "--secret-command is being tried again",
                        conversation->name, secret->variable);
    }
    return true;
}

bool request_prepare(const struct conversation *conversation, const struct http_message *head,
                     struct exchange *exchange, struct outgoing_request *out)
{
    out->head = *head;
    out->head.authority = out->authority;
    out->judged_method = head->method;
    out->judged_target = head->target;
    if (!check_authority(conversation, head->authority, out) ||
        !check_policy(conversation, head, out))
        return false;
    if (vault_secrets_of(&conversation->courier->vault, conversation->name)) {
        rewrite_fields(conversation, head, exchange, out);
        out->head.fields = fields_of(&out->fields);
    }
    if (!check_secrets(conversation, exchange->secrets_used, out))
        return false;
    enum http_fault fault = http_message_check(&out->head);
    out->refusal = REQUEST_MALFORMED;
    return !fault || fail(&out->why, "denied a request to %s: %s", conversation->name,
                          http_fault_text(fault));
}
