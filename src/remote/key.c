#include "remote/key.h"

#include <openssl/ssl.h>

#include "base/text.h"

static EVP_PKEY *open_key(const struct key *key)
{
    EVP_PKEY *opened = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, key->secret, KEY_SIZE);
    INVARIANT(opened);
    return opened;
}

static bool find_pin(const EVP_PKEY *key, char pin[PIN_SIZE])
{
    uint8_t raw[KEY_SIZE];
    size_t length = sizeof raw;
    if (!key || EVP_PKEY_get_id(key) != EVP_PKEY_ED25519 ||
        EVP_PKEY_get_raw_public_key(key, raw, &length) != 1)
        return false;
    text_hex(pin, raw, sizeof raw);
    return true;
}

void key_pin(const struct key *key, char pin[PIN_SIZE])
{
    EVP_PKEY *opened = open_key(key);
    INVARIANT(find_pin(opened, pin));
    EVP_PKEY_free(opened);
}

/* The handshake shows that the peer has the private key. Nothing else in a certificate counts. */
static int is_pinned(X509_STORE_CTX *chain, void *wanted)
{
    char pin[PIN_SIZE];
    return find_pin(X509_get0_pubkey(X509_STORE_CTX_get0_cert(chain)), pin) &&
           text_equal(pin, wanted);
}

void key_secure(const struct key *key, const char *peers_pin, SSL_CTX *context)
{
    EVP_PKEY *opened = open_key(key);
    X509 *certificate = X509_new();
    INVARIANT(certificate && X509_gmtime_adj(X509_getm_notBefore(certificate), 0) &&
              X509_gmtime_adj(X509_getm_notAfter(certificate), 0) &&
              X509_set_pubkey(certificate, opened) && X509_sign(certificate, opened, NULL) > 0);
    INVARIANT(SSL_CTX_use_cert_and_key(context, certificate, opened, NULL, true) &&
              SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
              SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") &&
              SSL_CTX_set_num_tickets(context, 0));
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_cert_verify_callback(context, is_pinned, (void *)peers_pin);
    X509_free(certificate);
    EVP_PKEY_free(opened);
}
