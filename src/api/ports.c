/* A guest's own servers, as PORT-ID.DOMAIN. The guest gets one request, and its answer goes back
 * unread. */
#include <strings.h>

#include "api/relay.h"
#include "api/routes.h"
#include "operations/operations.h"

/* No guest learns a key or a token. */
static bool goes_on(const char *name)
{
    return strcasecmp(name, "x-api-key") != 0 && strcasecmp(name, "x-access-token") != 0 &&
           strcasecmp(name, "e2b-traffic-access-token") != 0 && strcasecmp(name, "expect") != 0;
}

static void write_head(const struct request *request, uint16_t port, struct buffer *out)
{
    struct http1_head head = request->connection->head;
    const char *mask = text_at(request->sandbox.entry, "network.maskRequestHost");
    const char *place = strstr(mask, "${PORT}");
    AUTO_BUFFER struct buffer fields = {0};
    AUTO_JSON json_t *masked =
        place ? json_sprintf("%.*s%u%s", (int)(place - mask), mask, port, place + strlen("${PORT}"))
              : json_string(mask);
    for (struct field field; fields_next(&head.message.fields, &field);)
        if (goes_on(field.name))
            fields_add(&fields, field.name, field.value);
    head.message.fields = fields_of(&fields);
    if (*mask)
        head.message.authority = text_of(masked);
    http1_write_head(out, &head.message, head.is_chunked, true);
}

void serve_port(struct request *request, uint16_t port)
{
    struct connection *connection = request->connection;
    struct error error;
    AUTO_CLOSE int guest = operation_open_tunnel(&request->sandbox.stored, port, &error);
    struct relay relay = {.connection = connection, .upstream = guest};
    connection->is_last = true;
    if (guest < 0) {
        reply_failure(connection, &error);
        return;
    }
    write_head(request, port, &relay.unsent);
    relay_run(&relay);
    if (!relay.has_answered)
        reply_error(connection, 502, "the sandbox runs, but nothing answers on its port %u", port);
}
