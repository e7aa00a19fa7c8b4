#!/usr/bin/env bash
# copy-checkout.sh DIR: what a clone would have if everything were committed now.
set -euo pipefail
checkout=$(dirname "$(readlink -f "$0")")/..
mkdir -p "$1"
git -C "$checkout" ls-files -z --cached --others --exclude-standard |
    tar -C "$checkout" --null --files-from=- --ignore-failed-read --warning=no-failed-read -c |
    tar -C "$1" --no-same-owner -x
