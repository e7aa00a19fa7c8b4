/* What an inspector that was taken over might say to the courier, between a server's replies; and
 * what either might say to the supervisor. */
#include "inspected.h"

enum {
    IS_HTTP_2 = 1,
    IS_SECURE = 2,
    FROM_INSPECTOR = 0,
    FROM_SERVER,
    TO_SUPERVISOR,
    STEP_KINDS,
};

static void check_control_message(struct reader piece)
{
    uint8_t again[INSPECTION_MESSAGE_MAX];
    struct inspection_message message;
    if (inspection_message_decode(piece.at, piece.left, &message))
        INVARIANT(inspection_message_encode(&message, again) == piece.left &&
                  memcmp(again, piece.at, piece.left) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer link = {0};
    struct reader in = reader_of(data, size);
    struct scene scene = {0};
    uint8_t kind = take_u8(&in);
    scene_open(&scene, kind & IS_HTTP_2 ? HTTP_2 : HTTP_1, kind & IS_SECURE);
    for (bool is_honest = true; in.left && is_honest;) {
        uint8_t step = take_u8(&in) % STEP_KINDS;
        struct reader piece = take_piece(&in), nothing = {0};
        if (step == TO_SUPERVISOR)
            check_control_message(piece);
        /* The piece's length stands for the message's, which few mutations would keep true. */
        if (step == FROM_INSPECTOR) {
            struct writer prefix = writer_of(buffer_reserve(&link, 4), 4);
            put_le32(&prefix, piece.left);
            link.length += prefix.used;
            buffer_append(&link, piece.at, piece.left);
            is_honest = scene_take(&scene, &link);
        }
        scene_advance(&scene, step == FROM_SERVER ? piece : nothing);
        buffer_free(&scene.to_inspector);
    }
    scene_close(&scene);
    return 0;
}
