#!/usr/bin/env bash
# Builds the Debian packages from a copy of the checkout, has lintian judge them, and leaves them
# in build/.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
work=build/package

version=$(sed -n "s/^  version: '\(.*\)',$/\1/p" meson.build)
source=$work/bulkhead-$version

write_copyright() {
    echo "Format: https://www.debian.org/doc/packaging-manuals/copyright-format/1.0/"
    echo "Upstream-Name: Bulkhead"
    printf '\nFiles: *\nCopyright: %s\nLicense: Expat\n' "$(sed -n 's/^Copyright (c) //p' LICENSE)"
    sed -n '/^Permission/,$ { s/^$/./; s/^/ /; p }' LICENSE
}

# With the commit's date, so that one commit gives the same packages each time.
write_changelog() {
    printf 'bulkhead (%s) unstable; urgency=medium\n\n  * Built from commit %s.\n\n -- %s  %s\n' \
        "$version" "$(git rev-parse --short HEAD)" \
        "$(sed -n 's/^Maintainer: //p' packaging/debian/control)" \
        "$(date --rfc-email --utc --date="@$(git log -1 --format=%ct)")"
}

rm -rf "$work"
mkdir -p "$work"
packaging/copy-checkout.sh "$source"
cp -r packaging/debian "$source/debian"
write_copyright >"$source/debian/copyright"
write_changelog >"$source/debian/changelog"
echo "building in $work" >&2
if ! (cd "$source" && dpkg-buildpackage --no-sign) >"$work/log" 2>&1; then
    tail -n 40 "$work/log" >&2
    exit 1
fi
lintian --allow-root --display-info --fail-on error,warning "$work"/*.changes
rm -f build/{bulkhead,libbulkhead-frame}*.deb
for package in "$work"/*.deb; do
    [[ $package == *-dbgsym_* ]] || { cp "$package" build/ && echo "build/${package##*/}"; }
done
