#include "network/inspection/trust.h"

#include <openssl/x509.h>

#include "base/ca_bundles.h"
#include "base/distribution.h"
#include "base/files.h"

const char *host_ca_bundle(struct error *error)
{
    const char *chosen = getenv("SSL_CERT_FILE");
    /* Whoever names a bundle may want no other, so a mistake in its name widens nothing. */
    if (chosen && *chosen && !path_exists(chosen)) {
        error_set(error, "SSL_CERT_FILE names %s, which does not exist; correct it or unset it",
                  chosen);
        return NULL;
    }
    if (chosen && *chosen)
        return chosen;
    if (path_exists(X509_get_default_cert_file()))
        return X509_get_default_cert_file();
    for (size_t i = 0; i < COUNT_OF(ca_bundles); i++)
        if (path_exists(ca_bundles[i]))
            return ca_bundles[i];
    error_set(error,
              "this host has no bundle of certificate authorities; install one (%s), or name one "
              "in SSL_CERT_FILE",
              distribution_install_advice("ca-certificates").text);
    return NULL;
}
