"""Kernels and packages for tests, made of the real kernel's files."""
import shutil

import prepare

MODULES = ["virtio_mmio", "virtio_blk", "virtio_net", "net_failover", "failover", "squashfs",
           "overlay", "erofs", "libcrc32c", "dummy"]


def version():
    return (prepare.KERNEL_ENTRY / "version").read_text()


def small_kernel_tree(root, image="boot/vmlinuz-VERSION", without=None):
    """With few of its modules, since a disk of all takes seconds to make."""
    modules = root / "usr/lib/modules" / version()
    (modules / "kernel").mkdir(parents=True)
    for path in prepare.KERNEL_ROOT.glob("usr/lib/modules/*/**/*.*"):
        if path.name.startswith("modules."):
            shutil.copy(path, modules)
        elif path.name.split(".")[0] in set(MODULES) - {without}:
            shutil.copy(path, modules / "kernel")
    image = root / image.replace("VERSION", version())
    image.parent.mkdir(exist_ok=True)
    shutil.copy(next(prepare.KERNEL_ROOT.glob("boot/vmlinuz-*")), image)
    return root


def package_of(data, name="data.tar"):
    """A .deb with that tar in it."""
    def member(name, contents):
        heading = f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(contents):<10}`\n"
        return heading.encode() + contents + b"\n" * (len(contents) % 2)
    return b"!<arch>\n" + member("debian-binary", b"2.0\n") + member(name, data)
