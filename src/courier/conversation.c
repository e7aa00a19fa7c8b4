#include "courier/conversation.h"

#include "base/text.h"
#include "courier/reply.h"
#include "courier/request.h"

enum {
    EXCHANGES_MAX = 2 * HTTP_STREAMS_MAX
};

/* The body may end the exchange that it is given. */
#define FOR_EACH_EXCHANGE(conversation, exchange)                                \
    for (struct list *node = (conversation)->exchanges.next, *next = node->next; \
         node != &(conversation)->exchanges &&                                   \
         ((exchange) = CONTAINER_OF(node, struct exchange, node));               \
         node = next, next = node->next)

struct destination conversation_destination(const struct conversation *conversation)
{
    return (struct destination){.name = conversation->name,
                                .address =
                                    conversation->has_address ? &conversation->address : NULL,
                                .address_is_hosts_own = conversation->address_is_hosts_own,
                                .protocol = IPPROTO_TCP,
                                .port = conversation->port};
}

bool conversation_may_use(const struct conversation *conversation, const struct held_secret *secret)
{
    bool in_setup = !conversation->courier->secrets_usable;
    if (secret->is_for_setup)
        return in_setup;
    return !in_setup && conversation->began_with_secrets;
}

void conversation_set_address(struct conversation *conversation,
                              const struct inspection_message *upstream)
{
    conversation->has_address = upstream->has_address;
    conversation->address_is_hosts_own = upstream->address_is_hosts_own;
    memcpy(conversation->address.bytes, upstream->address, sizeof upstream->address);
}

static struct exchange *find_exchange(const struct conversation *conversation, uint32_t stream)
{
    struct exchange *exchange;
    FOR_EACH_EXCHANGE (conversation, exchange)
        if (exchange->stream == stream)
            return exchange;
    return NULL;
}

static struct exchange *begin_exchange(struct conversation *conversation,
                                       const struct http_message *head)
{
    struct vault *vault = &conversation->courier->vault;
    struct exchange *exchange = allocate(1, sizeof *exchange);
    size_t path_length = strcspn(head->target, "?");
    exchange->stream = head->stream;
    text_format(exchange->method, sizeof exchange->method, "%s", head->method);
    exchange->path = memcpy(allocate(path_length + 1, 1), head->target, path_length);
    exchange->filter.mask = (struct mask){
        .vault = vault, .secrets = vault_masked_secrets_of(vault, conversation->name)};
    exchange->request_ended = !head->has_body;
    list_append(&conversation->exchanges, &exchange->node);
    conversation->exchange_count++;
    return exchange;
}

static void end_exchange(struct conversation *conversation, struct exchange *exchange)
{
    conversation->exchange_count--;
    list_remove(&exchange->node);
    body_filter_free(&exchange->filter);
    free(exchange->path);
    free(exchange);
}

static void end_if_complete(struct conversation *conversation, struct exchange *exchange)
{
    if (exchange->request_ended && exchange->reply_ended)
        end_exchange(conversation, exchange);
}

static void report(const struct conversation *conversation, struct inspection_message *message,
                   const char *method, const char *path, const char *text)
{
    message->id = conversation->id;
    text_format(message->method, sizeof message->method, "%s", method);
    text_format(message->path, sizeof message->path, "%.*s", (int)strcspn(path, "?"), path);
    text_format(message->text, sizeof message->text, "%s", text);
    conversation->courier->report(message);
}

static void report_refusal(const struct conversation *conversation, enum request_refusal refusal,
                           const char *method, const char *path, const char *why)
{
    report(conversation,
           &(struct inspection_message){.type = INSPECTION_REFUSED, .refusal = (uint8_t)refusal},
           method, path, why);
}

static void report_failure(const struct conversation *conversation, const char *why)
{
    report(conversation, &(struct inspection_message){.type = INSPECTION_FAILED}, "", "", why);
}

/* Stops both directions. The guest is told why, unless its reply has begun. */
static void cut(struct conversation *conversation, struct exchange *exchange, uint16_t status,
                const char *why)
{
    struct http_message reset = {
        .type = HTTP_RESET, .stream = exchange->stream, .number = RESET_CANCEL};
    conversation->upstream->send(conversation->upstream, &reset);
    reset.number = RESET_INTERNAL_ERROR;
    if (exchange->reply_begun)
        reply_tell(conversation, reset);
    else
        reply_with_text(conversation, exchange->stream, status, true, exchange->method, why);
    end_exchange(conversation, exchange);
}

static bool send_request(struct conversation *conversation, const struct exchange *exchange,
                         const struct outgoing_request *request)
{
    for (size_t i = 0; i < conversation->courier->vault.count; i++)
        if (request->placeholders.misplaced_in[i])
            report(conversation,
                   &(struct inspection_message){.type = INSPECTION_MISPLACED, .secret = (uint8_t)i},
                   exchange->method, exchange->path, request->placeholders.misplaced_in[i]);
    for (uint64_t used = exchange->secrets_used; used; used &= used - 1)
        report(conversation,
               &(struct inspection_message){.type = INSPECTION_USED,
                                            .secret = (uint8_t)__builtin_ctzll(used)},
               exchange->method, exchange->path, "");
    return conversation->upstream->send(conversation->upstream, &request->head);
}

static bool take_request(struct conversation *conversation, const struct http_message *head)
{
    struct outgoing_request request = {0};
    bool is_valid = true;
    struct exchange *exchange = begin_exchange(conversation, head);
    bool is_allowed = request_prepare(conversation, head, exchange, &request);
    if (!is_allowed) {
        report_refusal(conversation, request.refusal, request.judged_method, request.judged_target,
                       request.why.text);
        reply_with_text(conversation, head->stream,
                        request.refusal == REQUEST_MALFORMED ? 400 : 403, head->has_body,
                        head->method, request.why.text);
    } else if (conversation->upstream) {
        is_valid = send_request(conversation, exchange, &request);
    } else {
        reply_with_text(conversation, head->stream, conversation->failure_status, true,
                        head->method, conversation->failure.text);
        reply_tell(conversation,
                   (struct http_message){.type = HTTP_CLOSE, .number = CLOSE_WHEN_IDLE});
    }
    if (!is_allowed || !conversation->upstream)
        end_exchange(conversation, exchange);
    buffer_free(&request.fields);
    return is_valid;
}

static void take_guests_fault(struct conversation *conversation, struct exchange *exchange,
                              const struct http_message *message)
{
    struct error why;
    error_set(&why, "denied a request to %s: %s", conversation->name,
              http_fault_text(message->number));
    if (message->number == FAULT_DISTRUST)
        report_failure(conversation, http_fault_text(message->number));
    else if (message->number != FAULT_CUT_SHORT)
        report_refusal(conversation,
                       message->number == FAULT_SERVER_NAME ? REQUEST_FOR_OTHER_HOST
                                                            : REQUEST_MALFORMED,
                       exchange ? exchange->method : "", exchange ? exchange->path : "", why.text);
    if (exchange)
        cut(conversation, exchange, http_fault_status(message->number), why.text);
    else if (message->stream)
        reply_with_text(conversation, message->stream, http_fault_status(message->number), true, "",
                        why.text);
}

/* Some servers add a request's trailers to its fields, and by now it has been judged. */
static void refuse_trailers(struct conversation *conversation, struct exchange *exchange)
{
    struct error why;
    error_set(&why, "denied a request to %s: its trailers override its method or path",
              conversation->name);
    report_refusal(conversation, REQUEST_WITH_AMBIGUOUS_OVERRIDE, exchange->method, exchange->path,
                   why.text);
    cut(conversation, exchange, 403, why.text);
}

bool conversation_from_inspector(struct conversation *conversation,
                                 const struct http_message *message)
{
    struct endpoint *upstream = conversation->upstream;
    struct exchange *exchange = find_exchange(conversation, message->stream);
    if (message->type == HTTP_FAULT) {
        take_guests_fault(conversation, exchange, message);
        return true;
    }
    if (message->type == HTTP_OPEN || message->type == HTTP_OPENED ||
        (!upstream && !conversation->failure_status))
        return false;
    if (upstream && upstream->finished)
        return true;
    if (message->type == HTTP_HEAD)
        return !message->status && !exchange && conversation->exchange_count < EXCHANGES_MAX &&
               take_request(conversation, message);
    if (!exchange && message->type == HTTP_DATA) /* of a request that was refused */
        reply_tell(conversation, (struct http_message){.type = HTTP_CREDIT,
                                                       .stream = message->stream,
                                                       .number = (uint32_t)message->size});
    if (!upstream || (!exchange && message->type != HTTP_CLOSE))
        return true;
    if (message->type == HTTP_END && overrides_in_fields(message->fields)) {
        refuse_trailers(conversation, exchange);
        return true;
    }
    if (!upstream->send(upstream, message))
        return false;
    if (exchange && (message->type == HTTP_END || message->type == HTTP_RESET)) {
        exchange->request_ended = true;
        exchange->reply_ended |= message->type == HTTP_RESET;
        end_if_complete(conversation, exchange);
    }
    return true;
}

static void reject_reply(struct conversation *conversation, struct exchange *exchange,
                         const char *cause)
{
    struct error why;
    error_set(&why, "a reply is unusable: %s", cause);
    report_failure(conversation, why.text);
    error_set(&why, "the reply of %s is unusable: %s", conversation->name, cause);
    cut(conversation, exchange, 502, why.text);
}

void conversation_from_server(struct conversation *conversation, const struct http_message *message,
                              uint64_t now)
{
    struct exchange *exchange = find_exchange(conversation, message->stream);
    struct error why;
    if (message->type == HTTP_CLOSE)
        reply_tell(conversation, *message);
    if (message->type == HTTP_CLOSE || !exchange)
        return;
    if (message->type == HTTP_FAULT) {
        reject_reply(conversation, exchange, http_fault_text(message->number));
    } else if (message->type == HTTP_CREDIT || message->type == HTTP_RESET) {
        reply_tell(conversation, *message);
        if (message->type == HTTP_RESET)
            end_exchange(conversation, exchange);
    } else if (reply_pass(conversation, exchange, message, &why)) {
        exchange->heard_at = now;
        exchange->request_ended &= !message->websocket;
        end_if_complete(conversation, exchange);
    } else {
        reject_reply(conversation, exchange, why.text);
    }
}

bool conversation_look_for_pauses(struct conversation *conversation, uint64_t now)
{
    struct exchange *exchange;
    bool may_pause = false;
    FOR_EACH_EXCHANGE (conversation, exchange) {
        if (now - exchange->heard_at >= PAUSE_MS)
            reply_pause(conversation, exchange);
        else
            may_pause |= body_filter_holds(&exchange->filter);
    }
    return may_pause;
}

void conversation_judge_again(struct conversation *conversation)
{
    struct destination to = conversation_destination(conversation);
    struct exchange *exchange;
    struct error why;
    FOR_EACH_EXCHANGE (conversation, exchange) {
        struct verdict verdict = policy_judge_request(conversation->courier->policy, &to,
                                                      exchange->method, exchange->path);
        if (verdict.decision == ALLOWED)
            continue;
        verdict_explain(verdict, &to, exchange->method, exchange->path, &why);
        report_refusal(conversation, REQUEST_AGAINST_POLICY, exchange->method, exchange->path,
                       why.text);
        cut(conversation, exchange, 403, why.text);
    }
}

void conversation_fail(struct conversation *conversation, const char *why)
{
    conversation->failure_status = 502;
    error_set(&conversation->failure, "cannot reach %s:%u: %s", conversation->name,
              conversation->port, why);
    report_failure(conversation, why);
}

void conversation_open(struct conversation *conversation, struct courier *courier,
                       const struct inspection_message *link, struct buffer *to_inspector)
{
    *conversation = (struct conversation){.courier = courier,
                                          .id = link->id,
                                          .port = link->port,
                                          .began_with_secrets = courier->secrets_usable,
                                          .to_inspector = to_inspector};
    text_format(conversation->name, sizeof conversation->name, "%s", link->name);
    list_init(&conversation->exchanges);
}

void conversation_close(struct conversation *conversation)
{
    struct exchange *exchange;
    FOR_EACH_EXCHANGE (conversation, exchange)
        end_exchange(conversation, exchange);
}
