#!/usr/bin/env bash
# Builds Bulkhead in newer Debian systems, and runs its main jobs there with their QEMU and glibc:
# `./dev test --hosts [HOST...]`. The systems are kept, and brought up to date for the next time.
set -euo pipefail
((EUID == 0)) || exec sudo --preserve-env=TESTS "$0" "$@"
cd "$(dirname "$(readlink -f "$0")")/.."
# shellcheck source=packaging/roots.sh
source packaging/roots.sh

declare -A releases=([debian13]=trixie [backports]=trixie [unstable]=sid)
tests=${TESTS:-tests/project/test_readme.py tests/project/test_hosts.py \
tests/sandbox/test_templates.py tests/security/test_jails.py tests/inspection/test_secrets.py \
tests/snapshots}

install_packages() {
    local get='apt-get -y -qq --no-install-recommends'
    cp -r packaging/debian "$root/home/user/bulkhead/"
    [[ $1 != backports ]] ||
        sed -n '/^deb .* trixie /{s/ trixie / trixie-backports /p;q}' "$root/etc/apt/sources.list" \
            >"$root/etc/apt/sources.list.d/backports.list"
    as_root "$get update; $get dist-upgrade; $get build-dep /home/user/bulkhead
        [[ $1 != backports ]] || $get install -t trixie-backports qemu-system-x86
        $get install qemu-system-x86 busybox-static squashfs-tools e2fsprogs git skopeo iproute2 \
            libcmocka-dev openssl gpgv kmod python3-{pytest,pytest-timeout,scapy,h2} strace"
}

# The guests' kernel and image are this machine's, which has fetched them already.
lend_guests() {
    local build=$root/home/user/bulkhead/build
    rm -rf "$build/test-home"
    mkdir -p "$build/test-home/cache"
    cp -aH build/test-home/cache/kernels "$build/test-home/cache/"
    cp -auL build/debian-root.tar build/kernel-{download,unpacked} "$build/"
}

check() {
    root=$PWD/$roots/host-$1
    [[ -e $root/home/user/bulkhead ]] || new_root "host-$1" "${releases[$1]}"
    find "$root/home/user/bulkhead" -mindepth 1 -maxdepth 1 ! -name build -exec rm -r {} +
    packaging/copy-checkout.sh "$root/home/user/bulkhead"
    install_packages "$1"
    lend_guests
    as_root 'chown -R user: /home/user'
    # One build stands in for both of the suite's, since sanitizers make other system calls.
    as_user "cd bulkhead
        [[ -e build/plain/build.ninja ]] || meson setup build/plain -Dtests=true -Dwerror=true
        ninja -C build/plain -k 0
        ln -sfn plain build/sanitize
        BULKHEAD_TEST_SLOW=1 python3 harness/world.py python3 -m pytest -q --tb=short $tests"
}

versions() {
    # shellcheck disable=SC2016 # dpkg-query expands them
    dpkg-query --root="$root" -Wf '${Package} ${source:Upstream-Version}, ' qemu-system-x86 libc6
}

hosts=("$@")
(($#)) || hosts=(debian13 backports unstable)
for host in "${hosts[@]}"; do
    [[ -v releases[$host] ]] ||
        { echo "there is no host '$host'; there are ${!releases[*]}" >&2 && exit 2; }
done
mkdir -p "$roots"
exec 3>&2
for host in "${hosts[@]}"; do
    log=$roots/host-$host.log
    echo "$host: running, with its log in $log"
    trap 'tail -n 30 "$log" >&3; echo "$host: FAILED" >&3' EXIT
    check "$host" >"$log" 2>&1
    trap - EXIT
    echo "$host: $(versions)$(tail -n 1 "$log")"
done
