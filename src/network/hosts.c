#include "network/hosts.h"

#include <fcntl.h>
#include <netdb.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/io.h"
#include "base/text.h"
#include "policy/host_service.h"

enum {
    FRESH_MS = 1000, /* getaddrinfo tells no TTL; this only spares a burst its repeats */
};

/* Threads share nothing with the loop: they take these from a socket and send them back. */
struct errand {
    struct host *host; /* only for the loop to look at */
    char name[NAME_SIZE];
    struct resolution resolution;
};

/* The families take turns, in the host's order of preference (RFC 8305). */
static void choose_addresses(const struct addrinfo *list, struct resolution *out)
{
    const struct addrinfo *next[] = {list, list};
    for (size_t turn = 0; out->count < HOST_ADDRESSES_MAX && (next[0] || next[1]); turn ^= 1) {
        while (next[turn] && (next[turn]->ai_family == list->ai_family) == turn)
            next[turn] = next[turn]->ai_next;
        if (!next[turn])
            continue;
        if (address_from_socket(next[turn]->ai_addr, &out->addresses[out->count]))
            out->count++;
        next[turn] = next[turn]->ai_next;
    }
}

static void *run_errands(void *socket_number)
{
    AUTO_CLOSE int socket = (int)(intptr_t)socket_number;
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    ssize_t count;
    for (struct errand errand; (count = read(socket, &errand, sizeof errand)) == sizeof errand;) {
        struct addrinfo *list;
        errand.resolution.failure = getaddrinfo(errand.name, NULL, &hints, &list);
        if (errand.resolution.failure == 0) {
            choose_addresses(list, &errand.resolution);
            freeaddrinfo(list);
        }
        if ((count = send(socket, &errand, sizeof errand, MSG_NOSIGNAL)) < 0)
            break;
    }
    if (count < 0)
        end_if_out_of_memory();
    return NULL;
}

static void add_thread(struct hosts *hosts)
{
    pthread_t *thread = &hosts->each_thread[hosts->threads];
    int socket = fcntl(hosts->threads_end, F_DUPFD_CLOEXEC, 0);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    if (socket >= 0 && pthread_create(thread, NULL, run_errands, (void *)(intptr_t)socket) == 0)
        hosts->threads++;
    else
        close_fd(&socket);
}

static void tell_waiters(struct host *host)
{
    host->resolving = false;
    while (!list_empty(&host->waiters)) {
        struct waiter *waiter = CONTAINER_OF(host->waiters.next, struct waiter, node);
        list_remove(&waiter->node);
        waiter->resolved(waiter, &host->resolution);
    }
}

static void dispatch(struct hosts *hosts)
{
    while (!list_empty(&hosts->queue)) {
        struct host *host = CONTAINER_OF(hosts->queue.next, struct host, queued);
        /* Its dials have ended or were cut, and the question itself would carry the name out. */
        if (list_empty(&host->waiters)) {
            list_remove(&host->queued);
            host->resolving = false;
            continue;
        }
        if (hosts->busy == hosts->threads && hosts->threads < RESOLVER_THREADS_MAX)
            add_thread(hosts);
        if (hosts->busy == hosts->threads && hosts->busy > 0)
            return;
        struct errand errand = {.host = host};
        memcpy(errand.name, host->name, NAME_SIZE);
        list_remove(&host->queued);
        if (hosts->threads > 0 && send_with_fd(hosts->answers.fd, &errand, sizeof errand, -1)) {
            hosts->busy++;
        } else {
            host->resolution = (struct resolution){.failure = EAI_MEMORY};
            tell_waiters(host);
        }
    }
}

static void answer_ready(struct watch *watch, uint32_t events)
{
    (void)events;
    struct hosts *hosts = CONTAINER_OF(watch, struct hosts, answers);
    struct errand errand;
    if (recv(watch->fd, &errand, sizeof errand, MSG_DONTWAIT) != sizeof errand)
        return;
    struct host *host = errand.host;
    hosts->busy--;
    host->resolution = errand.resolution;
    host->fresh_until = errand.resolution.failure ? 0 : hosts->loop->now + FRESH_MS;
    tell_waiters(host);
    dispatch(hosts);
}

void hosts_resolve(struct hosts *hosts, struct host *host, struct waiter *waiter)
{
    list_append(&host->waiters, &waiter->node);
    if (hosts->loop->now < host->fresh_until) {
        tell_waiters(host);
    } else if (!host->resolving) {
        host->resolving = true;
        list_append(&hosts->queue, &host->queued);
        dispatch(hosts);
    }
}

void host_init(struct host *host, const char *name)
{
    text_format(host->name, sizeof host->name, "%s", name);
    list_init(&host->waiters);
    /* So no resolver ever hears of it, or has a say. */
    if (is_host_service(name)) {
        host->resolution = (struct resolution){.count = 1, .addresses = {host_service_address}};
        host->fresh_until = UINT64_MAX;
    }
}

struct host *hosts_find(const struct hosts *hosts, const char *name)
{
    return table_find(&hosts->by_name, name);
}

/* Some programs take an address that ends in 0 or 255 for a network's. */
enum {
    ADDRESSES_PER_BLOCK = 254,
    BLOCK_BITS = 120, /* of a /24, as `struct range` counts them */
    WIDEST_BITS = 104
};

static uint32_t first_address(const struct range *range)
{
    struct reader ip4 = reader_of(range->base.bytes + 12, 4);
    return take_be32(&ip4) & UINT32_MAX << (128 - range->bits);
}

bool hosts_parse_range(const char *text, struct range *out, struct error *error)
{
    const struct address gateway = address_from_ip4(GATEWAY_ADDRESS);
    if (!range_parse(text, out, error))
        return false;
    uint8_t first = out->base.bytes[12];
    if (!address_is_ip4(&out->base) || out->bits < WIDEST_BITS || out->bits > BLOCK_BITS)
        return fail(error, "'%s' is not an IPv4 range from /8 to /24, such as 11.0.0.0/16", text);
    return (first != 0 && first != 127 && first < 224 && !range_contains(out, &gateway)) ||
           fail(error, "a guest cannot send to %s, or has it on its own link; choose another",
                text);
}

struct host *hosts_add(struct hosts *hosts, const char *name)
{
    uint32_t index = (uint32_t)hosts->by_name.count;
    if (table_full(&hosts->by_name) ||
        index / ADDRESSES_PER_BLOCK >= 1U << (BLOCK_BITS - hosts->range.bits))
        return NULL;
    struct host *host = hosts->by_index[index] = allocate(1, sizeof *host);
    host->synthetic = first_address(&hosts->range) + index / ADDRESSES_PER_BLOCK * 256 +
                      index % ADDRESSES_PER_BLOCK + 1;
    host_init(host, name);
    table_add(&hosts->by_name, host->name, host);
    return host;
}

void hosts_format(const struct hosts *hosts, struct buffer *out)
{
    for (size_t i = 0; i < hosts->by_name.count; i++) {
        buffer_append(out, hosts->by_index[i]->name, strlen(hosts->by_index[i]->name));
        buffer_append(out, "\n", 1);
    }
}

void hosts_recall(struct hosts *hosts, char *lines)
{
    char name[NAME_SIZE];
    for (const char *line; (line = strsep(&lines, "\n"));)
        if (!name_canonical(line, name) || hosts_find(hosts, name) || !hosts_add(hosts, name))
            return;
}

struct host *hosts_by_address(const struct hosts *hosts, uint32_t synthetic)
{
    uint32_t offset = synthetic - first_address(&hosts->range);
    uint32_t index = offset / 256 * ADDRESSES_PER_BLOCK + offset % 256 - 1;
    struct host *host = index < hosts->by_name.count ? hosts->by_index[index] : NULL;
    return host && host->synthetic == synthetic ? host : NULL;
}

bool hosts_open(struct hosts *hosts, struct loop *loop, struct error *error)
{
    *hosts = (struct hosts){.answers.ready = answer_ready,
                            .range = {address_from_ip4(SYNTHETIC_BASE), 96 + 15}};
    if (!make_socket_pair(SOCK_SEQPACKET, &hosts->answers.fd, &hosts->threads_end))
        return fail_errno(error, "cannot make a socket pair");
    hosts->loop = loop;
    hosts->by_index = allocate(HOSTS_MAX, sizeof(struct host *));
    table_open(&hosts->by_name, HOSTS_MAX);
    list_init(&hosts->queue);
    watch_set(loop, &hosts->answers, EPOLLIN);
    return true;
}

void hosts_close(struct hosts *hosts)
{
    if (!hosts->loop)
        return;
    watch_close(hosts->loop, &hosts->answers);
    close_fd(&hosts->threads_end);
    /* One that waits for a name server is not worth waiting for. */
    for (size_t i = 0; hosts->busy == 0 && i < hosts->threads; i++)
        pthread_join(hosts->each_thread[i], NULL);
    for (size_t i = 0; i < hosts->by_name.count; i++)
        free(hosts->by_index[i]);
    free(hosts->by_index);
    table_close(&hosts->by_name);
}
