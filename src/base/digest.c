#include "base/digest.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

static void *resize_bytes(void *old, size_t size, const char *file, int line)
{
    (void)file;
    (void)line;
    return reallocate(old, size, 1);
}

static void *allocate_bytes(size_t size, const char *file, int line)
{
    return resize_bytes(NULL, size, file, line);
}

/* OpenSSL crashes if an allocation fails while it sets itself up. */
__attribute__((constructor)) static void end_when_memory_runs_out(void)
{
    CRYPTO_set_mem_functions(allocate_bytes, resize_bytes, NULL);
}

static EVP_MD_CTX *begin(void)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    INVARIANT(context && EVP_DigestInit_ex(context, EVP_sha256(), NULL));
    return context;
}

static struct digest finish(EVP_MD_CTX *context)
{
    uint8_t raw[SHA256_DIGEST_LENGTH];
    struct digest out;
    INVARIANT(EVP_DigestFinal_ex(context, raw, NULL));
    EVP_MD_CTX_free(context);
    text_hex(out.hex, raw, sizeof raw);
    return out;
}

struct digest digest_of(const void *bytes, size_t length)
{
    EVP_MD_CTX *context = begin();
    INVARIANT(EVP_DigestUpdate(context, bytes, length));
    return finish(context);
}

void digester_add(struct digester *digester, const void *bytes, size_t length)
{
    if (!digester->state)
        digester->state = begin();
    INVARIANT(EVP_DigestUpdate(digester->state, bytes, length));
}

struct digest digester_finish(struct digester *digester)
{
    struct digest out = finish(digester->state ? digester->state : begin());
    digester->state = NULL;
    return out;
}

bool digest_of_file(int fd, struct digest *out)
{
    uint8_t block[64 * KIB];
    EVP_MD_CTX *context = begin();
    ssize_t count;
    for (off_t at = 0; (count = pread(fd, block, sizeof block, at)) > 0; at += count)
        INVARIANT(EVP_DigestUpdate(context, block, (size_t)count));
    *out = finish(context);
    return count == 0;
}

bool digest_of_identity(const char *path, const char *salt, struct digest *out)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return false;
    const uint64_t facts[] = {status.st_ino, (uint64_t)status.st_size,
                              (uint64_t)status.st_ctim.tv_sec, (uint64_t)status.st_ctim.tv_nsec};
    EVP_MD_CTX *context = begin();
    INVARIANT(EVP_DigestUpdate(context, facts, sizeof facts));
    INVARIANT(EVP_DigestUpdate(context, salt, strlen(salt)));
    *out = finish(context);
    return true;
}
