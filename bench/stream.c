/* stream server ADDRESS PORT | stream client ADDRESS PORT SECONDS
 *
 * The client sends for that long, then receives for that long, and prints both rates in Gbit/s.
 * It is static and does nothing with the bytes, so that an emulated guest measures its network. */
#include <arpa/inet.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static char block[256 * 1024];
static struct sockaddr_in address = {.sin_family = AF_INET};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void serve(void)
{
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 || listen(listener, 8) < 0)
        err(1, "listen");
    for (int peer; (peer = accept(listener, NULL, NULL)) >= 0; close(peer)) {
        char way = 0;
        ssize_t count = read(peer, &way, 1);
        while (count > 0)
            count = way == 'o' ? read(peer, block, sizeof block) : write(peer, block, sizeof block);
    }
}

static double measure(char way, double seconds)
{
    int peer = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(peer, (struct sockaddr *)&address, sizeof address) < 0 || write(peer, &way, 1) < 0)
        err(1, "connect");
    double began = now(), bytes = 0;
    while (now() - began < seconds) {
        ssize_t count =
            way == 'o' ? write(peer, block, sizeof block) : read(peer, block, sizeof block);
        if (count <= 0)
            err(1, "transfer");
        bytes += (double)count;
    }
    /* What was sent counts only once the server has read it all and hung up. */
    if (way == 'o' && (shutdown(peer, SHUT_WR) < 0 || read(peer, block, 1) != 0))
        err(1, "finish");
    double rate = bytes * 8 / 1e9 / (now() - began);
    close(peer);
    return rate;
}

int main(int argc, char **argv)
{
    if (argc < 4 || inet_pton(AF_INET, argv[2], &address.sin_addr) != 1)
        errx(2, "usage: stream server|client ADDRESS PORT [SECONDS]");
    address.sin_port = htons((uint16_t)strtoul(argv[3], NULL, 10));
    signal(SIGPIPE, SIG_IGN);
    if (argc == 4) {
        serve();
        return 1;
    }
    double out = measure('o', strtod(argv[4], NULL)), in = measure('i', strtod(argv[4], NULL));
    printf("out=%.3f in=%.3f\n", out, in);
    return 0;
}
