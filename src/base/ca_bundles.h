/* Where distributions keep the certificate authorities that they trust, as one PEM file. */
#pragma once

/* From Fedora 44 on, no other name leads to it. */
#define FEDORA_CA_BUNDLE "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"

static const char *const ca_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt", /* Debian, Alpine, Arch, Gentoo */
    "/etc/pki/tls/certs/ca-bundle.crt",   /* Red Hat */
    FEDORA_CA_BUNDLE,
    "/etc/ssl/ca-bundle.pem", /* SUSE */
    "/var/lib/ca-certificates/ca-bundle.pem",
    "/etc/ssl/certs/ca-bundle.crt", /* Nix */
    "/etc/ssl/cert.pem",            /* LibreSSL */
};
