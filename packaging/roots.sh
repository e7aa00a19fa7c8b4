# shellcheck shell=bash
# New Debian systems, in which check.sh installs things. Each has a user, "user", who may sudo.

roots=build/roots

# Prints the path of a minimal system's tar, made from this machine's mirror the first time.
minimal_system() {
    local release=$1 mirror proxy=()
    local archive=$roots/$release.tar
    if [[ ! -e $archive ]]; then
        # shellcheck disable=SC2016 # apt expands it
        mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' |
            sed -n 1p)
        # Left to its default, mmdebstrap adds the security updates.
        [[ $mirror != *//deb.debian.org/* ]] || mirror=
        mapfile -t proxy < <(apt-config dump Acquire::http Acquire::Check-Valid-Until |
            sed 's/^/--aptopt=/')
        mkdir -p "$roots"
        mmdebstrap --quiet --variant=minbase --include=sudo,ca-certificates "${proxy[@]}" \
            --dpkgopt=force-unsafe-io "$release" "$roots/partial.tar" ${mirror:+"$mirror"}
        mv "$roots/partial.tar" "$archive"
    fi
    echo "$archive"
}

# new_root NAME RELEASE: sets $root, with a copy of the checkout in the user's home.
new_root() {
    local archive
    archive=$(minimal_system "$2")
    root=$PWD/$roots/$1
    remove_root
    mkdir -p "$root"
    tar -C "$root" --exclude='./dev/*' -xf "$archive"
    cp --dereference --remove-destination /etc/resolv.conf /etc/hosts "$root/etc/"
    # A mirror or proxy may need the authorities that were added to this machine.
    cp -r /usr/local/share/ca-certificates "$root/usr/local/share/" 2>/dev/null || true
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
    echo 'user ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/user"
    as_root 'update-ca-certificates; useradd --create-home user'
    packaging/copy-checkout.sh "$root/home/user/bulkhead"
    as_root 'chown -R user: /home/user'
}

remove_root() {
    rm -rf --one-file-system "$root"
}

# The kernel refuses user namespaces under chroot, so this pivots. There is no /dev/kvm inside.
enter_root() {
    mount --bind "$root" "$root"
    cd "$root" || exit
    mount -t proc proc proc
    mount -t sysfs -o ro sysfs sys
    mount -t tmpfs -o mode=755 dev dev
    mkdir dev/{net,pts,shm}
    chmod 1777 dev/shm
    cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} dev/
    mknod -m 666 dev/net/tun c 10 200
    mount -t devpts -o newinstance,ptmxmode=666,gid=5 devpts dev/pts
    ln -s pts/ptmx dev/ptmx
    pivot_root . mnt
    umount --lazy --no-canonicalize /mnt
    # Not with exec: process 1 must stay, to reap orphans.
    /usr/bin/env -i HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive \
        "$@" </dev/null
    exit
}

inside() {
    root=$root unshare --mount --pid --ipc --uts --fork --kill-child \
        bash -ec "$(declare -f enter_root); enter_root \"\$@\"" - "$@"
}

as_root() { inside bash -exc "$1"; }

as_user() {
    inside setpriv --reuid=user --regid=user --init-groups --reset-env \
        env NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt bash -exc "cd; $1"
}
