/* What a client of `serve` sends: requests, their queries and bodies, and its network's rules. The
 * first byte chooses which, and how a body is cut. */
#include <signal.h>
#include <sys/socket.h>

#include "api/connection.h"
#include "api/egress.h"
#include "api/form.h"
#include "base/io.h"
#include "fuzz.h"

struct pieces {
    const uint8_t *data;
    size_t left, size;
};

static ssize_t next_piece(void *context, void *bytes, size_t capacity)
{
    struct pieces *pieces = context;
    size_t length = MIN(MIN(capacity, pieces->size), pieces->left);
    memcpy(bytes, pieces->data, length);
    pieces->data += length;
    pieces->left -= length;
    return (ssize_t)length;
}

/* Its names and contents, in a row. */
static void read_form(struct pieces pieces, struct buffer *out)
{
    struct multipart form = {.read = next_piece, .context = &pieces};
    INVARIANT(multipart_open(&form, "multipart/form-data; boundary=\"b\""));
    while (multipart_next(&form) == 1) {
        buffer_append(out, form.name, strlen(form.name) + 1);
        buffer_append(out, form.file_name, strlen(form.file_name) + 1);
        for (ssize_t count; (count = multipart_read(&form, buffer_reserve(out, 99), 99)) > 0;)
            out->length += (size_t)count;
    }
    multipart_close(&form);
}

static void try_form(const uint8_t *data, size_t size, size_t piece)
{
    AUTO_BUFFER struct buffer whole = {0}, cut = {0};
    read_form((struct pieces){data, size, SIZE_MAX}, &whole);
    read_form((struct pieces){data, size, piece}, &cut);
    INVARIANT(whole.length == cut.length &&
              memcmp(buffer_text(&whole), buffer_text(&cut), cut.length) == 0);
}

/* The client has hung up, so no reply can fill the socket. */
static void try_requests(const uint8_t *data, size_t size)
{
    struct connection connection;
    int ours, theirs;
    signal(SIGPIPE, SIG_IGN);
    INVARIANT(make_socket_pair(SOCK_STREAM, &ours, &theirs));
    INVARIANT(write_all(theirs, data, MIN(size, 64 * KIB)));
    close_fd(&theirs);
    INVARIANT(connection_open(&connection, ours, NULL));
    while (connection_next_request(&connection)) {
        struct multipart form = {0};
        INVARIANT(strlen(buffer_text(&connection.path)) == connection.path.length);
        (void)!multipart_open(&form, request_header(&connection, "content-type"));
        multipart_close(&form);
        AUTO_JSON json_t *body = request_read_json(&connection);
        if (!body)
            break;
        reply_json(&connection, 200, json_incref(connection.query), NULL);
    }
    connection_close(&connection);
}

static void try_network(const uint8_t *data, size_t size, bool is_cut_off)
{
    AUTO_JSON json_t *network = json_loadb((const char *)data, size, 0, NULL);
    AUTO_EGRESS struct egress egress = {0};
    struct error error;
    if (egress_translate(network, is_cut_off, &egress, &error))
        INVARIANT(json_array_size(egress.values) ==
                  json_array_size(value_at(egress.narrowing, "headers")));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    if (data[0] % 3 == 0)
        try_requests(data + 1, size - 1);
    else if (data[0] % 3 == 1)
        try_form(data + 1, size - 1, data[0]);
    else
        try_network(data + 1, size - 1, data[0] & 0x80);
    return 0;
}
