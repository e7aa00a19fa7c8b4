#!/bin/sh
# A --secret-command for sandbox.nomad.hcl: exchanges the task's identity for a token (RFC 8693).
#   exchange-identity.sh URL [CURL-OPTION...]
# The identity goes by file and the token by pipe, so neither is in any command line or log.
set -eu
url=$1
shift
exec curl --silent --show-error --fail --max-time 30 --proto =https "$@" \
    --data-urlencode grant_type=urn:ietf:params:oauth:grant-type:token-exchange \
    --data-urlencode subject_token_type=urn:ietf:params:oauth:token-type:jwt \
    --data-urlencode "subject_token@$NOMAD_SECRETS_DIR/nomad_bulkhead.jwt" "$url"
