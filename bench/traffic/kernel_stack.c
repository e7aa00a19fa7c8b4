#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <unistd.h>

#include "traffic.h"

static char block[BLOCK_SIZE];
static uint32_t server_address;
static int datagram_socket;

static int dial(int type, enum service service)
{
    struct sockaddr_in address = {AF_INET, htons(service), .sin_addr = {htonl(server_address)}};
    int fd = socket(AF_INET, type, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0 && errno != EINPROGRESS)
        err(1, "connect");
    return fd;
}

void stack_open(uint32_t server, char **arguments)
{
    const struct timeval timeout = {.tv_usec = 50 * 1000};
    (void)arguments;
    server_address = server;
    datagram_socket = dial(SOCK_DGRAM, DATAGRAM_ECHO);
    setsockopt(datagram_socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
}

int stack_connect(enum service service)
{
    return dial(SOCK_STREAM, service);
}

int stack_begin_connecting(enum service service)
{
    int connection = dial(SOCK_STREAM | SOCK_NONBLOCK, service);
    fcntl(connection, F_SETFL, 0);
    return connection;
}

void stack_send(int connection, size_t length)
{
    if (write(connection, block, length) != (ssize_t)length)
        err(1, "write");
}

size_t stack_receive(int connection)
{
    ssize_t length = read(connection, block, sizeof block);
    if (length < 0)
        err(1, "read");
    return (size_t)length;
}

void stack_close(int connection)
{
    close(connection);
}

void stack_send_datagram(void)
{
    stack_send(datagram_socket, DATAGRAM_SIZE);
}

bool stack_receive_datagram(void)
{
    return read(datagram_socket, block, sizeof block) == DATAGRAM_SIZE;
}
