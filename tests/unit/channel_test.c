/* The supervisor's end of the channel, against a guest that breaks the rules. */
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "supervisor/guest.h"
#include "unit.h"

static struct loop loop;
static struct guest guest;
static int init_end, stdout_reader, stdin_writer;

static int set_up(void **state __attribute__((unused)))
{
    int ours, stdout_writer, stdin_reader;
    guest = (struct guest){0};
    if (!loop_open(&loop) || !make_socket_pair(SOCK_STREAM, &ours, &init_end) ||
        !make_pipe(&stdout_reader, &stdout_writer) || !make_pipe(&stdin_reader, &stdin_writer))
        return 1;
    guest_open(&guest, &loop, ours);
    channel_attach(&guest.channel, STREAM_STDOUT, STREAM_RECEIVES, stdout_writer);
    channel_attach(&guest.channel, STREAM_STDIN, STREAM_SENDS, stdin_reader);
    return 0;
}

static int tear_down(void **state __attribute__((unused)))
{
    channel_free(&guest.channel);
    loop_close(&loop);
    close(init_end);
    close(stdout_reader);
    close(stdin_writer);
    return 0;
}

static bool accepts(uint8_t type, uint8_t stream, const void *payload, size_t length)
{
    static uint8_t bytes[2 * CHANNEL_CHUNK_MAX];
    struct writer out = writer_of(bytes, sizeof bytes);
    struct error error;
    put_u8(&out, type);
    put_u8(&out, stream);
    put_le32(&out, length);
    put_bytes(&out, payload, payload ? length : 0);
    assert_true(write_all(init_end, bytes, out.used));
    loop_turn(&loop, true);
    return guest_check(&guest, &error);
}

TEST(messages_must_come_in_their_order)
{
    assert_true(accepts(FRAME_MESSAGE, 0, (uint8_t[]){GUEST_HELLO}, 1));
    assert_int_equal(guest.stage, GUEST_PREPARING);
    assert_false(accepts(FRAME_MESSAGE, 0, (uint8_t[]){GUEST_DONE}, 1));
}

TEST(a_message_with_bytes_left_over_is_refused)
{
    assert_false(accepts(FRAME_MESSAGE, 0, (uint8_t[]){GUEST_HELLO, 0}, 2));
}

TEST(a_huge_length_is_refused_before_its_bytes_come)
{
    assert_false(accepts(FRAME_MESSAGE, 0, NULL, UINT32_MAX));
}

TEST(data_needs_a_stream_that_we_opened)
{
    assert_false(accepts(FRAME_DATA, STREAM_RESULTS, "x", 1));
}

TEST(credit_cannot_exceed_the_window)
{
    assert_false(accepts(FRAME_CREDIT, STREAM_STDIN, (uint8_t[]){1, 0, 0, 0}, 4));
}

TEST(output_beyond_the_window_is_not_buffered)
{
    static const uint8_t chunk[CHANNEL_CHUNK_MAX];
    size_t taken = 0;
    while (taken < 16 * MIB && accepts(FRAME_DATA, STREAM_STDOUT, chunk, sizeof chunk))
        taken += sizeof chunk;
    assert_in_range(taken, STREAM_WINDOW,
                    STREAM_WINDOW + (size_t)fcntl(stdout_reader, F_GETPIPE_SZ));
}

#define WITH_GUEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_GUEST(messages_must_come_in_their_order),
        WITH_GUEST(a_message_with_bytes_left_over_is_refused),
        WITH_GUEST(a_huge_length_is_refused_before_its_bytes_come),
        WITH_GUEST(data_needs_a_stream_that_we_opened),
        WITH_GUEST(credit_cannot_exceed_the_window),
        WITH_GUEST(output_beyond_the_window_is_not_buffered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
