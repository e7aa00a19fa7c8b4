/* CLIENT ADDRESS [SOCKET MTU]: for each line "TRIAL AMOUNT" of its input, prints "= COUNT SECONDS".
 * AMOUNT is in seconds, or for `hold` in connections. */
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "traffic.h"

enum {
    DATAGRAMS_IN_FLIGHT = 32,
    CROWD_SIZE = 64
};

static double began;

static double elapsed(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9 - began;
}

static bool goes_on(size_t count, double seconds)
{
    return count == 0 || elapsed() < seconds;
}

static size_t receive_some(int connection)
{
    size_t length = stack_receive(connection);
    if (length == 0)
        errx(1, "the server hung up");
    return length;
}

/* What was sent counts only once the server has it. The connection is kept between trials, since
 * passt loses segments while a new one's socket buffer grows, and each loss costs it 200 ms. */
static size_t bytes_out(double seconds)
{
    static int connection = -1;
    size_t bytes = 0;
    if (connection < 0)
        connection = stack_connect(SINK);
    for (; goes_on(bytes, seconds) || bytes % RECEIPT_EVERY != 0; bytes += BLOCK_SIZE)
        stack_send(connection, BLOCK_SIZE);
    for (size_t receipts = 0; receipts < bytes / RECEIPT_EVERY;)
        receipts += receive_some(connection);
    return bytes;
}

static size_t bytes_in(double seconds)
{
    int connection = stack_connect(SOURCE);
    size_t bytes = 0;
    while (goes_on(bytes, seconds))
        bytes += receive_some(connection);
    stack_close(connection);
    return bytes;
}

static size_t round_trips(double seconds)
{
    int connection = stack_connect(ECHO);
    size_t count = 0;
    for (; goes_on(count, seconds); count += receive_some(connection))
        stack_send(connection, 1);
    stack_close(connection);
    return count;
}

static void hear_greeting(int connection)
{
    receive_some(connection);
    while (stack_receive(connection) > 0)
        continue;
    stack_close(connection);
}

static size_t connections(double seconds)
{
    size_t count = 0;
    for (; goes_on(count, seconds); count++)
        hear_greeting(stack_connect(GREETER));
    return count;
}

static size_t crowds(double seconds)
{
    int crowd[CROWD_SIZE];
    size_t begun = 0, ended = 0;
    do {
        for (; begun - ended < CROWD_SIZE && goes_on(begun, seconds); begun++)
            crowd[begun % CROWD_SIZE] = stack_begin_connecting(GREETER);
        hear_greeting(crowd[ended++ % CROWD_SIZE]);
    } while (ended < begun);
    return ended;
}

static size_t datagrams(double seconds)
{
    size_t count = 0;
    for (int in_flight = 0; elapsed() < seconds || in_flight > 0;) {
        for (; in_flight < DATAGRAMS_IN_FLIGHT && elapsed() < seconds; in_flight++)
            stack_send_datagram();
        bool came = stack_receive_datagram();
        count += came;
        in_flight = came ? in_flight - 1 : 0;
    }
    return count;
}

static size_t hold(double amount)
{
    for (size_t count = 0; count < (size_t)amount; count++)
        stack_connect(HOLDER);
    return (size_t)amount;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        size_t (*run)(double amount);
    } trials[] = {{"out", bytes_out},
                  {"in", bytes_in},
                  {"round-trips", round_trips},
                  {"connections", connections},
                  {"crowds", crowds},
                  {"datagrams", datagrams},
                  {"hold", hold}};
    struct in_addr server;
    if (argc < 2 || inet_pton(AF_INET, argv[1], &server) != 1)
        errx(2, "the first argument is the server's IPv4 address");
    stack_open(ntohl(server.s_addr), argv + 2);
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("= 0 0");
    for (char name[16], amount[16]; scanf("%15s %15s", name, amount) == 2;) {
        size_t i = 0;
        while (strcmp(name, trials[i].name) != 0)
            if (++i == sizeof trials / sizeof *trials)
                errx(2, "there is no trial %s", name);
        began += elapsed();
        size_t count = trials[i].run(strtod(amount, NULL));
        printf("= %zu %f\n", count, elapsed());
    }
    return 0;
}
