/* The extensions are those that RFC 5280 asks for, and so that strict clients check. */
#include "inspector/authority.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/io.h"
#include "base/text.h"
#include "wire/names.h"

enum {
    BACKDATED_DAYS = 2, /* a guest's clock lags after the host has slept */
    AUTHORITY_DAYS = 365,
    LEAF_DAYS = 7,
    COMMON_NAME_MAX = 64,
};

static void add_to_name(X509_NAME *name, const char *field, const char *text)
{
    INVARIANT(
        X509_NAME_add_entry_by_txt(name, field, MBSTRING_ASC, (const uint8_t *)text, -1, -1, 0));
}

static X509 *begin_certificate(const char *common_name, EVP_PKEY *key, int days)
{
    uint64_t serial;
    X509 *certificate = X509_new();
    random_fill(&serial, sizeof serial);
    INVARIANT(certificate && X509_set_version(certificate, X509_VERSION_3) &&
              ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1ULL << 63) &&
              X509_time_adj_ex(X509_getm_notBefore(certificate), -BACKDATED_DAYS, 0, NULL) &&
              X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) &&
              X509_set_pubkey(certificate, key));
    add_to_name(X509_get_subject_name(certificate), "O", "Bulkhead");
    if (strlen(common_name) <= COMMON_NAME_MAX)
        add_to_name(X509_get_subject_name(certificate), "CN", common_name);
    return certificate;
}

static void extend(X509 *certificate, X509 *issuer, int kind, const char *value)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, kind, value);
    INVARIANT(extension && X509_add_ext(certificate, extension, -1));
    X509_EXTENSION_free(extension);
}

static void sign(X509 *certificate, const struct authority *authority)
{
    X509 *issuer = authority->certificate;
    INVARIANT(X509_set_issuer_name(certificate, X509_get_subject_name(issuer)));
    extend(certificate, issuer, NID_subject_key_identifier, "hash");
    if (certificate != issuer)
        extend(certificate, issuer, NID_authority_key_identifier, "keyid:always");
    INVARIANT(X509_sign(certificate, authority->key, EVP_sha256()) > 0);
}

static void constrain(X509 *certificate, char *names)
{
    static const char no_addresses[] = "critical,excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::";
    AUTO_BUFFER struct buffer value = {0};
    buffer_append(&value, no_addresses, strlen(no_addresses));
    for (const char *name; (name = strsep(&names, "\n")) && *name;) {
        buffer_append(&value, ",permitted;DNS:", strlen(",permitted;DNS:"));
        buffer_append(&value, name, strlen(name));
    }
    extend(certificate, certificate, NID_name_constraints, buffer_text(&value));
}

static X509 *begin_own_certificate(EVP_PKEY *key)
{
    uint8_t tag[8];
    char hex[2 * sizeof tag + 1], title[COMMON_NAME_MAX];
    random_fill(tag, sizeof tag);
    text_hex(hex, tag, sizeof tag);
    text_format(title, sizeof title, "Bulkhead sandbox CA %s", hex);
    return begin_certificate(title, key, AUTHORITY_DAYS);
}

static const ASN1_STRING *constraints_of(const X509 *certificate)
{
    return X509_EXTENSION_get_data(
        X509_get_ext(certificate, X509_get_ext_by_NID(certificate, NID_name_constraints, -1)));
}

/* Then the guest need not be given another. */
static bool still_serves(const X509 *earlier, const X509 *wanted)
{
    time_t halfway = time(NULL) + (time_t)AUTHORITY_DAYS / 2 * 24 * 60 * 60;
    return X509_cmp_time(X509_get0_notAfter(earlier), &halfway) > 0 && constraints_of(earlier) &&
           ASN1_STRING_cmp(constraints_of(earlier), constraints_of(wanted)) == 0;
}

void authority_create(struct authority *authority, char *names, const char *earlier)
{
    BIO *saved = BIO_new_mem_buf(earlier, -1);
    EVP_PKEY *old_key = *earlier ? PEM_read_bio_PrivateKey(saved, NULL, NULL, NULL) : NULL;
    X509 *old = old_key ? PEM_read_bio_X509(saved, NULL, NULL, NULL) : NULL;
    BIO_free(saved);
    authority->key = old_key ? old_key : EVP_EC_gen("P-256");
    authority->leaf_key = EVP_EC_gen("P-256");
    INVARIANT(authority->key && authority->leaf_key);
    X509 *own = authority->certificate = begin_own_certificate(authority->key);
    INVARIANT(!old || X509_set_subject_name(own, X509_get_subject_name(old)));
    extend(own, own, NID_basic_constraints, "critical,CA:TRUE,pathlen:0");
    extend(own, own, NID_key_usage, "critical,keyCertSign,cRLSign");
    constrain(own, names);
    sign(own, authority);
    bool keeps_old = old && still_serves(old, own);
    authority->certificate = keeps_old ? old : own;
    X509_free(keeps_old ? own : old);
}

static void take_text(BIO *memory, struct buffer *out)
{
    char *text;
    long length = BIO_get_mem_data(memory, &text);
    buffer_append(out, text, (size_t)length);
    BIO_free(memory);
}

void authority_pem(const struct authority *authority, struct buffer *out)
{
    BIO *memory = BIO_new(BIO_s_mem());
    INVARIANT(memory && PEM_write_bio_X509(memory, authority->certificate));
    take_text(memory, out);
}

void authority_key_pem(const struct authority *authority, struct buffer *out)
{
    BIO *memory = BIO_new(BIO_s_mem());
    INVARIANT(memory &&
              PEM_write_bio_PrivateKey(memory, authority->key, NULL, NULL, 0, NULL, NULL));
    take_text(memory, out);
}

X509 *authority_issue(const struct authority *authority, const char *name)
{
    char alternative[NAME_SIZE + 8];
    X509 *leaf = begin_certificate(name, authority->leaf_key, LEAF_DAYS);
    text_format(alternative, sizeof alternative, "DNS:%s", name);
    extend(leaf, authority->certificate, NID_basic_constraints, "critical,CA:FALSE");
    extend(leaf, authority->certificate, NID_key_usage, "critical,digitalSignature");
    extend(leaf, authority->certificate, NID_ext_key_usage, "serverAuth");
    extend(leaf, authority->certificate, NID_subject_alt_name, alternative);
    sign(leaf, authority);
    return leaf;
}
