/* OpenSSL 3's own way to a digest first sets up every algorithm that it has, which costs each
 * process 2 MiB. The older functions run the same code without that. */
#define OPENSSL_API_COMPAT 10101
#include "base/digest.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

void digester_add(struct digester *digester, const void *bytes, size_t length)
{
    INVARIANT(digester->has_begun || SHA256_Init(&digester->state));
    digester->has_begun = true;
    INVARIANT(SHA256_Update(&digester->state, bytes, length));
}

struct digest digester_finish(struct digester *digester)
{
    uint8_t raw[SHA256_DIGEST_LENGTH];
    struct digest out;
    digester_add(digester, "", 0);
    INVARIANT(SHA256_Final(raw, &digester->state));
    digester->has_begun = false;
    text_hex(out.hex, raw, sizeof raw);
    return out;
}

struct digest digest_of(const void *bytes, size_t length)
{
    struct digester digester = {0};
    digester_add(&digester, bytes, length);
    return digester_finish(&digester);
}

bool digest_of_file(int fd, struct digest *out)
{
    uint8_t block[64 * KIB];
    struct digester digester = {0};
    ssize_t count;
    for (off_t at = 0; (count = pread(fd, block, sizeof block, at)) > 0; at += count)
        digester_add(&digester, block, (size_t)count);
    *out = digester_finish(&digester);
    return count == 0;
}

bool digest_of_identity(const char *path, const char *salt, struct digest *out)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return false;
    const uint64_t facts[] = {status.st_ino, (uint64_t)status.st_size,
                              (uint64_t)status.st_ctim.tv_sec, (uint64_t)status.st_ctim.tv_nsec};
    struct digester digester = {0};
    digester_add(&digester, facts, sizeof facts);
    digester_add(&digester, salt, strlen(salt));
    *out = digester_finish(&digester);
    return true;
}
