#!/bin/sh
# A template's COPY, in its guest: copy.sh SOURCE TARGET OWNER MODE, with the upload as its input.
# As in a Dockerfile, a directory's contents go into TARGET, and a file becomes it or goes inside.
set -e
source=${1#./} target=$2 owner=$3 mode=$4
case $owner in *:*) ;; *) owner=$owner:$(id -g "$owner") ;; esac
case $target in /*) ;; *) target=$PWD/$target ;; esac
files=$(mktemp -d)
trap 'rm -rf "$files"' EXIT
cat >"$files/upload"
mkdir "$files/tree"
tar -xf "$files/upload" -C "$files/tree"
cd "$files/tree"
chown -hR "$owner" .
[ -z "$mode" ] || find . -mindepth 1 ! -type l -exec chmod "$mode" {} +

make_directory() {
    [ -d "$1" ] || { make_directory "$(dirname "$1")" && mkdir "$1" && chown "$owner" "$1"; }
}

# It may be a pattern. The upload has only what matches, with its directories.
IFS='
'
# shellcheck disable=SC2086
set -- ${source:-.}
[ -e "$1" ] || [ -L "$1" ] || set -- "./${source%%[*?[]*}"
for each; do
    if [ -d "$each" ] && [ ! -L "$each" ]; then
        make_directory "$target"
        find "$each/" -mindepth 1 -maxdepth 1 -exec cp -a {} "$target/" \;
    elif [ $# -gt 1 ] || [ -d "$target" ] || [ "${target%/}" != "$target" ]; then
        make_directory "$target"
        cp -a "$each" "$target/"
    else
        make_directory "$(dirname "$target")"
        cp -a "$each" "$target"
    fi
done
