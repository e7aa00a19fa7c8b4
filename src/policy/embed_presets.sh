#!/bin/sh
# Prints each file as an initialiser of struct preset.
for file; do
    printf '{"@%s", (const char[]){\n' "$(basename "$file" .policy)"
    od -An -v -td1 "$file" | sed 's/[0-9][0-9]*/&,/g'
    echo '0}},'
done
