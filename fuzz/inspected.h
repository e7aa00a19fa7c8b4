/* A courier's conversation with no sockets, and a server that checks all that it is sent. */
#pragma once

#include "base/text.h"
#include "courier/conversation.h"
#include "fuzz.h"
#include "policy/file.h"

#define HOST "a.test"
#define PLACEHOLDER "@@"
#define VALUE "made-up-v"

struct scene {
    struct conversation conversation;
    struct buffer from_server, to_server, to_inspector;
    struct endpoint *witness; /* reads `to_server` as a server would */
    struct buffer witness_out;
    struct buffer body; /* of the reply that the guest last got a part of */
    uint32_t body_stream;
    bool guest_knew, is_tunnel;
    uint64_t now;
};

static bool holds_value(const void *bytes, size_t length)
{
    return length && memmem(bytes, length, VALUE, strlen(VALUE));
}

static void check_report(const struct inspection_message *report)
{
    uint8_t bytes[INSPECTION_MESSAGE_MAX];
    struct inspection_message copy;
    INVARIANT(inspection_message_decode(bytes, inspection_message_encode(report, bytes), &copy));
}

static struct courier *shared_courier(void)
{
    static struct policy policy;
    static struct courier courier = {&policy, true, .report = check_report};
    struct error error;
    if (!courier.vault.count) {
        INVARIANT(policy_add(&policy, "GET,HEAD,POST https://" HOST "/a/**", false, "", &error) &&
                  policy_add(&policy, "POST https://" HOST "/a/b", true, "", &error));
        vault_declare(&courier.vault, &(struct inspection_message){.name = HOST,
                                                                   .port = 443,
                                                                   .headers = {"Authorization"},
                                                                   .placeholder = PLACEHOLDER});
        vault_set_value(&courier.vault, &(struct inspection_message){.text = VALUE});
    }
    courier.vault.near_misses = 0;
    return &courier;
}

/* Every request that a server could read is allowed, and has the secret in its one place. */
static void witness_hears(void *context, const struct http_message *message)
{
    struct scene *scene = context;
    struct destination to = conversation_destination(&scene->conversation);
    struct fields rest = message->fields;
    if (message->type == HTTP_HEAD) {
        INVARIANT(text_equal(message->authority, HOST) ||
                  text_equal(message->authority, HOST ":443"));
        INVARIANT(
            policy_judge_request(shared_courier()->policy, &to, message->method, message->target)
                .decision == ALLOWED);
        INVARIANT(scene->guest_knew || !strstr(message->target, VALUE));
    }
    for (struct field field; !scene->guest_knew && fields_next(&rest, &field);)
        INVARIANT(!strstr(field.value, VALUE) ||
                  (message->type == HTTP_HEAD && scene->conversation.is_secure &&
                   strcasecmp(field.name, "authorization") == 0));
    if (message->type == HTTP_END || (message->type == HTTP_HEAD && !message->has_body))
        scene->witness->send(
            scene->witness,
            &(struct http_message){.type = HTTP_HEAD, .stream = message->stream, .status = 204});
}

/* What the courier has said since `from`: all of it valid, and the secret in none of it. */
static void check_replies(struct scene *scene, size_t from)
{
    struct http_message message;
    for (long size; from < scene->to_inspector.length; from += (size_t)size) {
        size = http_message_decode(buffer_bytes(&scene->to_inspector) + from,
                                   scene->to_inspector.length - from, &message);
        INVARIANT(size > 0 && !holds_value(message.fields.bytes, message.fields.length));
        scene->is_tunnel |= message.websocket;
        if (message.type != HTTP_DATA || message.stream != scene->body_stream)
            buffer_free(&scene->body);
        scene->body_stream = message.stream;
        buffer_append(&scene->body, message.data, message.size);
        INVARIANT(scene->is_tunnel || !holds_value(buffer_bytes(&scene->body), scene->body.length));
    }
}

static void courier_hears(void *context, const struct http_message *message)
{
    struct scene *scene = context;
    conversation_from_server(&scene->conversation, message, scene->now);
}

static void scene_open(struct scene *scene, uint8_t version, bool is_secure)
{
    conversation_open(&scene->conversation, shared_courier(),
                      &(struct inspection_message){.name = HOST, .port = 443},
                      &scene->to_inspector);
    scene->conversation.is_secure = is_secure;
    scene->conversation.upstream =
        endpoint_new(version, &(struct endpoint_setup){false, &scene->from_server,
                                                       &scene->to_server, courier_hears, scene});
    scene->witness =
        endpoint_new(version, &(struct endpoint_setup){true, &scene->to_server, &scene->witness_out,
                                                       witness_hears, scene});
}

/* Gives the courier the whole messages in `link`. False if it refuses one. */
static bool scene_take(struct scene *scene, struct buffer *link)
{
    struct http_message message;
    for (long size; (size = http_message_decode(buffer_bytes(link), link->length, &message));) {
        scene->guest_knew |= size > 0 && holds_value(buffer_bytes(link), (size_t)size);
        if (size < 0 || !conversation_from_inspector(&scene->conversation, &message))
            return false;
        buffer_consume(link, (size_t)size);
    }
    return true;
}

/* With no bytes, time passes instead. */
static void scene_advance(struct scene *scene, struct reader from_server)
{
    struct endpoint *upstream = scene->conversation.upstream;
    size_t before = scene->to_inspector.length;
    buffer_append(&scene->from_server, from_server.at, from_server.left);
    upstream->advance(upstream, false);
    upstream->advance(upstream, true);
    scene->now += from_server.left ? 1 : PAUSE_MS;
    conversation_look_for_pauses(&scene->conversation, scene->now);
    check_replies(scene, before);
    if (!scene->is_tunnel)
        scene->witness->advance(scene->witness, true);
    buffer_free(&scene->witness_out);
}

static void scene_close(struct scene *scene)
{
    scene->conversation.upstream->free(scene->conversation.upstream);
    scene->witness->free(scene->witness);
    conversation_close(&scene->conversation);
    struct buffer *buffers[] = {&scene->from_server, &scene->to_server, &scene->to_inspector,
                                &scene->body};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
}
