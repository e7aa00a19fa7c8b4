#include "inspector/guest.h"

#include <errno.h>
#include <openssl/err.h>
#include <sys/socket.h>

#include "base/bytes.h"
#include "base/text.h"
#include "wire/names.h"

struct guest {
    struct bridge bridge;
    struct reception *reception;
    char name[NAME_SIZE];
    uint8_t offered, agreed; /* versions; 0 until known */
};

static struct guest *guest_of(struct bridge *bridge)
{
    return CONTAINER_OF(bridge, struct guest, bridge);
}

static void ask_courier(struct guest *guest, bool secure, uint8_t versions)
{
    guest->offered = versions;
    bridge_tell(&guest->bridge,
                (struct http_message){.type = HTTP_OPEN, .secure = secure, .versions = versions});
}

static void complain(struct guest *guest, enum http_fault fault)
{
    bridge_tell(&guest->bridge, (struct http_message){.type = HTTP_FAULT, .number = fault});
}

/* Finds a protocol in an ALPN list (RFC 7301). */
static const uint8_t *find_protocol(struct reader list, enum http_version version)
{
    const char *wanted = version == HTTP_2 ? "h2" : "http/1.1";
    while (list.left) {
        size_t length = take_u8(&list);
        const uint8_t *protocol = take(&list, length);
        if (protocol && length == strlen(wanted) && memcmp(protocol, wanted, length) == 0)
            return protocol;
    }
    return NULL;
}

/* Empty if it is absent. Each extension that matters here is a list after its length. */
static struct reader extension_list(SSL *tls, unsigned kind)
{
    const uint8_t *bytes = NULL;
    size_t length = 0;
    SSL_client_hello_get0_ext(tls, kind, &bytes, &length);
    struct reader in = reader_of(bytes, length);
    take(&in, 2);
    return in;
}

static bool names_other_host(SSL *tls, const char *dialled)
{
    char name[NAME_SIZE + 1], canonical[NAME_SIZE];
    struct reader list = extension_list(tls, TLSEXT_TYPE_server_name);
    if (!list.left)
        return false;
    take(&list, 1);
    size_t length = take_be16(&list);
    take_string(&list, length, name, sizeof name);
    return !reader_finished(&list) || !name_canonical(name, canonical) ||
           !text_equal(canonical, dialled);
}

static int hello_arrives(SSL *tls, int *alert, void *unused)
{
    (void)unused;
    struct guest *guest = SSL_get_app_data(tls);
    if (names_other_host(tls, guest->name)) {
        complain(guest, FAULT_SERVER_NAME);
        *alert = SSL_AD_UNRECOGNIZED_NAME;
        return SSL_CLIENT_HELLO_ERROR;
    }
    if (!guest->offered) {
        const struct authority *authority = &guest->reception->authority;
        struct reader list =
            extension_list(tls, TLSEXT_TYPE_application_layer_protocol_negotiation);
        uint8_t newer = find_protocol(list, HTTP_2) ? HTTP_2 : 0;
        ask_courier(guest, true, newer | (!newer || find_protocol(list, HTTP_1) ? HTTP_1 : 0));
        /* BusyBox names no signature, which means SHA-1. This leg never leaves the host. */
        if (!extension_list(tls, TLSEXT_TYPE_signature_algorithms).left) {
            SSL_set_security_level(tls, 0);
            SSL_set1_sigalgs_list(tls, "ECDSA+SHA1");
            ERR_clear_error();
        }
        X509 *leaf = authority_issue(authority, guest->name);
        INVARIANT(SSL_use_cert_and_key(tls, leaf, authority->leaf_key, NULL, true));
        X509_free(leaf);
    }
    return guest->agreed ? SSL_CLIENT_HELLO_SUCCESS : SSL_CLIENT_HELLO_RETRY;
}

static int choose_protocol(SSL *tls, const uint8_t **chosen, uint8_t *length, const uint8_t *list,
                           unsigned list_length, void *unused)
{
    (void)unused;
    const struct guest *guest = SSL_get_app_data(tls);
    *chosen = find_protocol(reader_of(list, list_length), guest->agreed);
    *length = *chosen ? (*chosen)[-1] : 0;
    return *chosen ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

static bool shake_hands(struct guest *guest)
{
    SSL *tls = guest->bridge.outer.tls;
    int status = SSL_accept(tls), state = SSL_get_error(tls, status);
    int alert = ERR_GET_REASON(ERR_peek_error()) - SSL_AD_REASON_OFFSET;
    ERR_clear_error();
    if (alert == SSL_AD_UNKNOWN_CA || alert == SSL_AD_BAD_CERTIFICATE ||
        alert == SSL_AD_CERTIFICATE_UNKNOWN)
        complain(guest, FAULT_DISTRUST);
    guest->bridge.is_broken = status != 1 && state != SSL_ERROR_WANT_READ &&
                              state != SSL_ERROR_WANT_WRITE &&
                              state != SSL_ERROR_WANT_CLIENT_HELLO_CB;
    return status == 1;
}

static void look_at_first_byte(struct guest *guest)
{
    struct transport *outer = &guest->bridge.outer;
    uint8_t first;
    struct msghdr message = {.msg_iov = &(struct iovec){&first, 1}, .msg_iovlen = 1};
    ssize_t count = recvmsg(outer->watch.fd, &message, MSG_PEEK);
    if (count <= 0) {
        guest->bridge.is_broken = count == 0 || errno != EAGAIN;
    } else if (first == SSL3_RT_HANDSHAKE) {
        transport_secure(outer, guest->reception->tls);
        SSL_set_app_data(outer->tls, guest);
    } else {
        ask_courier(guest, false, HTTP_1);
    }
}

static bool prepare(struct bridge *bridge)
{
    struct guest *guest = guest_of(bridge);
    if (!bridge->outer.tls && !guest->offered)
        look_at_first_byte(guest);
    if (bridge->outer.tls ? !shake_hands(guest) : !guest->agreed)
        return false;
    bridge_speak(bridge, guest->agreed);
    bridge->outer.may_read = bridge->outer.may_write = true;
    return true;
}

static bool from_courier(struct bridge *bridge, const struct http_message *message)
{
    struct guest *guest = guest_of(bridge);
    if (bridge->endpoint)
        return bridge->endpoint->send(bridge->endpoint, message);
    if (message->type != HTTP_OPENED || guest->agreed)
        return false;
    guest->agreed = message->versions & guest->offered;
    return guest->agreed == HTTP_1 || guest->agreed == HTTP_2;
}

static void from_guest(void *bridge, const struct http_message *message)
{
    bridge_tell(bridge, *message);
}

static void ended(struct bridge *bridge, bool aborted)
{
    (void)aborted;
    free(guest_of(bridge));
}

void reception_prepare(struct reception *reception)
{
    INVARIANT(loop_open(&reception->loop));
    reception->tls = transport_prepare(TLS_server_method());
    SSL_CTX_set_num_tickets(reception->tls, 0);
    SSL_CTX_set_client_hello_cb(reception->tls, hello_arrives, NULL);
    SSL_CTX_set_alpn_select_cb(reception->tls, choose_protocol, NULL);
}

void reception_admit(struct reception *reception, const char *name, int link, int socket)
{
    static const struct bridge_role role = {true, prepare, from_courier, from_guest, ended};
    struct guest *guest = allocate(1, sizeof *guest);
    guest->reception = reception;
    text_format(guest->name, sizeof guest->name, "%s", name);
    bridge_open(&guest->bridge, &role, &reception->loop, link);
    bridge_attach(&guest->bridge, socket);
}
