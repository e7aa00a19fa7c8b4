/* What a fleet's node sends: a message, or its answer to a front. The first byte chooses which, and
 * how the answer is cut. */
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "api/holdings.h"
#include "api/nodes_answer.h"
#include "fuzz.h"
#include "remote/message.h"

#define SCOPE "00000000000000000000000000000000"

static void try_message(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int ours = -1, theirs = -1;
    struct error error;
    INVARIANT(make_socket_pair(SOCK_STREAM, &ours, &theirs));
    INVARIANT(write_all(theirs, data, MIN(size, 64 * KIB)));
    close_fd(&theirs);
    AUTO_JSON json_t *message = message_receive(ours, 1000, &error);
    AUTO_JSON json_t *all = json_pack("{s[] s[]}", "sandboxes", "templates");
    INVARIANT(message_check(message, &error) || error.code != ERROR_LOST);
    holdings_add(all, message, SCOPE);
    for (size_t i = 0; i < json_array_size(value_at(all, "sandboxes")); i++)
        INVARIANT(text_starts_with(text_at(json_array_get(value_at(all, "sandboxes"), i), "id") + 1,
                                   SCOPE));
}

/* Whatever the node says, the client gets a head of ours that no browser runs or follows. */
static void check_head(char *reply)
{
    char *end = strstr(reply, "\r\n\r\n");
    INVARIANT(end && text_starts_with(reply, "HTTP/1.1 "));
    *end = '\0';
    INVARIANT(strchr("245", reply[strlen("HTTP/1.1 ")]));
    INVARIANT(strstr(reply, "\r\nContent-Security-Policy: sandbox"));
    INVARIANT(!strcasestr(reply, "\nset-cookie") && !strcasestr(reply, "\nlocation"));
}

static void try_answer(const uint8_t *data, size_t size, size_t piece, bool is_checked)
{
    AUTO_BUFFER struct buffer reply = {0};
    AUTO_CLOSE int client = memfd_create("client", MFD_CLOEXEC);
    struct connection connection = {.fd = client, .is_last = true, .body_has_ended = true};
    struct nodes_answer answer = {.relay.connection = &connection,
                                  .scope = is_checked ? SCOPE : NULL,
                                  .domain = "front",
                                  .upload_url = "http://front/"};
    for (size_t at = 0;
         at < size && nodes_answer_take(&answer.relay, data + at, MIN(piece, size - at));)
        at += piece;
    nodes_answer_finish(&answer);
    INVARIANT(lseek(client, 0, SEEK_SET) == 0 && read_to_end(client, 64 * MIB, &reply));
    check_head(buffer_text(&reply));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 0 && data[0] % 3 == 0)
        try_message(data + 1, size - 1);
    else if (size > 0)
        try_answer(data + 1, size - 1, data[0], data[0] % 3 == 1);
    return 0;
}
