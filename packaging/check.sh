#!/usr/bin/env bash
# The slow checks of installing, each in a new Debian system: `./dev package --check [CHECK...]`.
# shellcheck disable=SC2016 # the quoted scripts are expanded inside those systems
set -euo pipefail
((EUID == 0)) || exec sudo --preserve-env=TESTS "$0" "$@"
cd "$(dirname "$(readlink -f "$0")")/.."
# shellcheck source=packaging/roots.sh
source packaging/roots.sh

this_release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
apt_install='apt-get update -qq; apt-get install -y -qq --no-install-recommends'

# What a first user does, with nothing of the checkout left.
use_installed() {
    as_root 'rm -r /home/user/bulkhead'
    as_user 'mkdir project; cd project; echo in > file
        bulkhead run --out made -- sh -c "cat file > made; uname -s >> made"
        [[ $(id -u) != 0 && $(xargs < bulkhead-out/made) == "in Linux" ]]
        bulkhead doctor
        bulkhead audit --json > audit.json || (($? != 2))
        bulkhead report audit.json --html page.html
        echo "{\"bulkhead_advisories\": 1}" | bulkhead advisories import /dev/stdin'
}

install_packages() {
    new_root "$1" "$this_release"
    cp build/{bulkhead,libbulkhead-frame}*.deb "$root/tmp/"
    as_root "$apt_install /tmp/*.deb ${2-}"
}

check_packages() {
    install_packages packages 'man-db pkgconf'
    use_installed
    as_user 'man bulkhead run | grep -e --allow; pkg-config --exists bulkhead-frame'
    as_root 'apt-get purge -y -qq "*bulkhead*"
        [[ -z $(find /etc /usr /var/lib/systemd -iname "*bulkhead*") ]]'
}

# Under the real systemd, which runs in a sandbox and so touches nothing of this machine.
check_services() {
    install_packages services 'systemd udev'
    install packaging/check-services.sh "$root/usr/local/bin/"
    as_user 'sudo tar -C / --one-file-system --exclude=./home/user --exclude=./var/cache \
            --exclude=./var/lib/apt -c . | bulkhead image import - system
        bulkhead run --no-workspace --image system --timeout 20m -- check-services.sh'
}

# readme_commands RELEASE: as a user, who then installs what they built.
readme_commands() {
    new_root "readme-$1" "$1"
    as_user 'cd bulkhead; ./dev run -- uname -a | grep ^Linux'
    as_user 'cd bulkhead; git init -q; git add .; git -c user.name=- -c user.email=- commit -qm copy'
    as_user "cd bulkhead; ./dev test ${TESTS-}"
    as_user 'cd bulkhead; sudo meson install --quiet -C build'
    use_installed
}

check_debian12() { readme_commands bookworm; }

check_debian13() {
    readme_commands trixie
    as_root "$apt_install apparmor"'
        apparmor_parser --skip-kernel-load --skip-cache /usr/local/share/bulkhead/apparmor/bulkhead'
}

# Its libraries come from the package's Build-Depends, so this checks that list too.
check_arm64() {
    new_root arm64 "$this_release"
    cp -r packaging/debian "$root/home/user/bulkhead/"
    as_root "dpkg --add-architecture arm64
        $apt_install crossbuild-essential-arm64 qemu-user libcmocka-dev:arm64
        apt-get build-dep -y -qq --host-architecture arm64 /home/user/bulkhead"
    as_user 'cd bulkhead
        meson setup build --cross-file packaging/arm64.ini -Dtests=true -Dwerror=true
        ninja -C build -k 0
        for each in frame checksum; do qemu-aarch64 build/tests/unit-$each; done'
}

checks=("$@")
(($#)) || checks=(packages services arm64 debian12 debian13)
for check in "${checks[@]}"; do
    if ! declare -F "check_$check" >/dev/null; then
        echo "there is no check '$check'; there are packages, services, arm64, debian12, debian13" >&2
        exit 2
    fi
done
mkdir -p "$roots"
for check in "${checks[@]}"; do
    log=$roots/$check.log
    echo "$check: running, with its log in $log"
    trap 'tail -n 30 "$log" >&3; echo "$check: FAILED; its system is kept in $roots" >&3' EXIT
    exec 3>&2
    { "check_$check"; remove_root; } >"$log" 2>&1
    trap - EXIT
    echo "$check: passed"
done
