#!/bin/sh
# usage: embed_texts.sh PREFIX FILE...
# Prints an initialiser for each file: its name without the extension, after PREFIX, and its text.
prefix=$1
shift
for file; do
    name=$(basename "$file")
    printf '{"%s%s", (const char[]){\n' "$prefix" "${name%.*}"
    od -An -v -td1 "$file" | sed 's/[0-9][0-9]*/&,/g'
    echo '0}},'
done
