/* A guest's HTTP and a server's, of either version, through both endpoints and the courier. */
#include "inspected.h"

enum {
    IS_HTTP_2 = 1,
    IS_SECURE = 2,
    FROM_SERVER = 1,
    ENDS = 2,
};

static void inspector_hears(void *link, const struct http_message *message)
{
    http_message_encode(message, link);
}

/* Both processes are honest here, so neither may ever refuse what the other says. */
static void pass_replies(struct scene *scene, struct endpoint *guest)
{
    struct buffer *link = &scene->to_inspector;
    struct http_message message;
    while (link->length) {
        long size = http_message_decode(buffer_bytes(link), link->length, &message);
        INVARIANT(size > 0 && (guest->finished || guest->send(guest, &message)));
        buffer_consume(link, (size_t)size);
    }
    guest->orphaned = scene->conversation.upstream->finished;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer from_guest = {0}, to_guest = {0}, link = {0};
    struct reader in = reader_of(data, size);
    struct scene scene = {0};
    uint8_t kind = take_u8(&in), version = kind & IS_HTTP_2 ? HTTP_2 : HTTP_1;
    struct endpoint *guest = endpoint_new(
        version, &(struct endpoint_setup){true, &from_guest, &to_guest, inspector_hears, &link});
    scene_open(&scene, version, kind & IS_SECURE);
    while (in.left && !guest->finished) {
        uint8_t step = take_u8(&in);
        struct reader piece = take_piece(&in), nothing = {0};
        struct endpoint *reader = step & FROM_SERVER ? scene.conversation.upstream : guest;
        if (reader->input_ended)
            continue;
        reader->input_ended = step & ENDS;
        if (reader == guest)
            buffer_append(&from_guest, piece.at, piece.left);
        guest->advance(guest, true);
        INVARIANT(scene_take(&scene, &link));
        scene_advance(&scene, reader == guest ? nothing : piece);
        pass_replies(&scene, guest);
        guest->advance(guest, false);
        buffer_free(&to_guest);
    }
    guest->free(guest);
    scene_close(&scene);
    return 0;
}
