#!/usr/bin/env bash
# Runs in a sandbox whose image has the package: starts systemd there, and then each unit.
set -euxo pipefail

if [[ ${1-} != under-systemd ]]; then
    container=other unshare --pid --mount --mount-proc --cgroup --fork \
        /lib/systemd/systemd --unit=basic.target --log-target=journal &
    until systemd=$(xargs <"/proc/$!/task/$!/children") &&
        [[ -S /proc/$systemd/root/run/systemd/private ]]; do
        kill -0 $! && sleep 1 || exit
    done
    exec nsenter --all --target "$systemd" "$0" under-systemd
fi
trap 'journalctl --no-pager --unit "bulkhead*"' EXIT

mkdir -p /etc/bulkhead
echo 'OPTIONS=--allow example.test' >/etc/bulkhead/gate-web.conf
systemctl start bulkhead-gate@web
useradd --groups kvm vmm
socket=/run/bulkhead-gate/web/gate.sock
setpriv --reuid=nobody --regid=nogroup --clear-groups test ! -w "$socket"
setpriv --reuid=vmm --regid=vmm --init-groups qemu-system-x86_64 -S -M microvm,memory-backend=ram \
    -object memory-backend-memfd,id=ram,size=128M,share=on -accel tcg -nodefaults -display none \
    -chardev "socket,id=gate,path=$socket" -netdev vhost-user,id=net,chardev=gate \
    -device virtio-net-device,netdev=net -daemonize
events=$(cat /var/lib/bulkhead-gate/web/state/events/*)
[[ $events == *example.test* && $events == *'"namespaces":true'* ]]

systemctl enable --now bulkhead-audit.timer
systemctl start bulkhead-audit
grep '"path": "guest -> vhost-user -> Bulkhead.s gate.*do not reach' /var/lib/bulkhead/audit.json
grep '^bulkhead_audit_vms{reaches_host_stack="no"} 1$' /var/lib/bulkhead/audit.prom
[[ $(stat -c %a /var/lib/bulkhead/audit.{json,prom} | xargs) == '600 644' ]]

mkdir /srv/feed
echo '{"linux": {"CVE-2030-1000": {"releases": {"bookworm": {"status": "open"}}}}}' >/srv/feed/json
busybox httpd -p 127.0.0.1:8080 -h /srv/feed
echo 'OPTIONS=--source debian=http://127.0.0.1:8080/json' >/etc/bulkhead/advisories.conf
echo 'OPTIONS=--cve CVE-2030-1000' >/etc/bulkhead/audit.conf
systemctl enable bulkhead-advisories
systemctl start bulkhead-audit
grep '"name": "debian"' /var/lib/bulkhead/audit.json

echo 'OPTIONS=--cve mistyped' >/etc/bulkhead/audit.conf
if systemctl start bulkhead-audit; then exit 1; fi
grep CVE-2030-1000 /var/lib/bulkhead/audit.json

systemctl stop bulkhead-gate@web
[[ $(systemctl show --value --property Result bulkhead-gate@web) == success && ! -e $socket ]]
