/* How much of a body the inspector or the courier queues for an HTTP/2 peer that takes none. */
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "http/bridge.h"
#include "unit.h"

struct connection {
    struct bridge bridge;
    int peer, link;
};

static struct loop loop;
static struct connection connections[5];

static bool from_link(struct bridge *bridge, const struct http_message *message)
{
    return bridge->endpoint->send(bridge->endpoint, message);
}

static void from_peer(void *bridge, const struct http_message *message)
{
    (void)bridge, (void)message;
}

static void ended(struct bridge *bridge, bool aborted)
{
    (void)bridge, (void)aborted;
}

static void settle(void)
{
    do {
        loop.now++;
        loop_run_timers(&loop);
    } while (loop_run_ready(&loop, 0) > 0 || !list_empty(&loop.timers));
}

static void tell(const struct connection *connection, struct http_message message)
{
    AUTO_BUFFER struct buffer bytes = {0};
    message.stream = 1;
    http_message_encode(&message, &bytes);
    assert_true(write_all(connection->link, buffer_bytes(&bytes), bytes.length));
    settle();
}

static void open_connection(struct connection *connection)
{
    static const struct bridge_role role = {true, NULL, from_link, from_peer, ended};
    static const char request[] = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
                                  "\0\0\6\4\0\0\0\0\0\0\4\0\0\0\0"       /* a window of 0 */
                                  "\0\0\6\1\5\0\0\0\1\x82\x87\x84\1\1h"; /* GET https://h/ */
    int outer, link;
    assert_true(make_socket_pair(SOCK_STREAM | SOCK_NONBLOCK, &outer, &connection->peer));
    assert_true(make_socket_pair(SOCK_STREAM | SOCK_NONBLOCK, &link, &connection->link));
    bridge_open(&connection->bridge, &role, &loop, link);
    bridge_attach(&connection->bridge, outer);
    bridge_speak(&connection->bridge, HTTP_2);
    assert_true(write_all(connection->peer, request, sizeof request - 1));
    settle();
    tell(connection, (struct http_message){.type = HTTP_HEAD, .status = 200, .has_body = true});
}

static int set_up(void **state __attribute__((unused)))
{
    assert_true(loop_open(&loop));
    for (size_t i = 0; i < COUNT_OF(connections); i++)
        open_connection(&connections[i]);
    return 0;
}

static int tear_down(void **state __attribute__((unused)))
{
    for (size_t i = 0; i < COUNT_OF(connections); i++) {
        close(connections[i].peer);
        close(connections[i].link);
    }
    settle();
    loop_close(&loop);
    return 0;
}

/* Returns how much is queued afterwards. */
static size_t offer(size_t index, size_t size)
{
    static const uint8_t zeros[HTTP_DATA_MAX];
    for (size_t done = 0; done < size; done += sizeof zeros)
        tell(&connections[index], (struct http_message){.type = HTTP_DATA,
                                                        .data = zeros,
                                                        .size = MIN(size - done, sizeof zeros)});
    return connections[index].bridge.endpoint->queued;
}

static void assert_stops_at(size_t index, size_t limit)
{
    assert_int_equal(offer(index, limit - 1), limit - 1);
    assert_int_equal(offer(index, 1), limit);
    assert_int_equal(offer(index, 1), limit);
}

TEST(a_connection_queues_16_mib_and_goes_on_when_its_peer_does)
{
    static const char window_of_2[] = "\0\0\4\x08\0\0\0\0\1\0\0\0\2";
    assert_stops_at(0, 16 * MIB);
    assert_true(write_all(connections[0].peer, window_of_2, sizeof window_of_2 - 1));
    settle();
    assert_int_equal(offer(0, 0), 16 * MIB - 2 + 1);
}

TEST(once_all_hold_64_mib_a_connection_queues_128_kib)
{
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(offer(i, 16 * MIB), 16 * MIB);
    assert_int_equal(offer(4, 1), 1);
    assert_stops_at(3, 16 * MIB - 1);
    assert_int_equal(offer(4, 128 * KIB - 2), 128 * KIB - 1);
    assert_int_equal(offer(4, 1), 128 * KIB);
    assert_int_equal(offer(4, 1), 128 * KIB);
}

#define WITH_CONNECTIONS(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_CONNECTIONS(a_connection_queues_16_mib_and_goes_on_when_its_peer_does),
        WITH_CONNECTIONS(once_all_hold_64_mib_a_connection_queues_128_kib),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
