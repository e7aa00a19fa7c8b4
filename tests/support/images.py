"""Builds layers and image archives, and describes trees so that they can be compared."""
import gzip
import hashlib
import io
import itertools
import json
import os
import shutil
import stat
import subprocess
import tarfile
from pathlib import Path

import prepare
from support.product import unprivileged, PLAIN

OCI = "application/vnd.oci.image"
END_MARK = bytes(1024)
COMPRESS = {"": lambda data: data, "+gzip": lambda data: gzip.compress(data, 1),
            "+zstd": lambda data: subprocess.check_output(["zstd", "-c"], input=data)}


def file(name, contents=b"", xattrs={}, **attributes):
    headers = {f"SCHILY.xattr.{key}": value for key, value in xattrs.items()}
    return name, contents, {"mode": 0o644, "mtime": 1_600_000_000, "pax_headers": headers,
                            **attributes}


def directory(name, **attributes):
    return file(name, **{"type": tarfile.DIRTYPE, "mode": 0o755, **attributes})


def symlink(name, target):
    return file(name, type=tarfile.SYMTYPE, linkname=target, mode=0o777)


def hard_link(name, target):
    return file(name, type=tarfile.LNKTYPE, linkname=target)


def shell():
    busybox = Path(shutil.which("busybox")).read_bytes()
    return [directory("bin"), file("bin/busybox", busybox, mode=0o755),
            hard_link("bin/sh", "bin/busybox")]


def tar_of(*entries):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, contents, attributes in entries:
            info = tarfile.TarInfo(name)
            for key, value in {"size": len(contents), **attributes}.items():
                setattr(info, key, value)
            tar.addfile(info, io.BytesIO(contents))
    return archive.getvalue()


def header(name, size=0):
    info = tarfile.TarInfo(name)
    info.size = size
    return info.tobuf(tarfile.GNU_FORMAT)


def empty_files(parent, count):
    """The checksum holds, since each name has the same letters in another order."""
    block, start = header(parent + "abcdefghi"), len(parent)
    names = itertools.islice(itertools.permutations(b"abcdefghi"), count)
    return b"".join(block[:start] + bytes(name) + block[start + 9:] for name in names)


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def configuration(layers, config=None, **fields):
    return {"architecture": "amd64", "os": "linux", "config": config or {},
            "rootfs": {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}, **fields}


class Layout:
    """An OCI layout."""

    def __init__(self):
        self.files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(self, kind, contents, **fields):
        data = contents if isinstance(contents, bytes) else json.dumps(contents).encode()
        self.files["blobs/" + digest(data).replace(":", "/")] = data
        return {"mediaType": f"{OCI}.{kind}", "digest": digest(data), "size": len(data), **fields}

    def image(self, layers, compression=("",), tag="latest", **fields):
        kinds = [compression[number % len(compression)] for number in range(len(layers))]
        return self.blob("manifest.v1+json", {
            "schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json",
            "config": self.blob("config.v1+json", configuration(layers, **fields)),
            "layers": [self.blob(f"layer.v1.tar{kind}", COMPRESS[kind](layer))
                       for kind, layer in zip(kinds, layers)],
        }, annotations={"org.opencontainers.image.ref.name": tag})

    def archive(self, *images):
        self.files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": images}).encode()
        return tar_of(*(file(name, data) for name, data in self.files.items()))


def oci_archive(layers, **options):
    layout = Layout()
    return layout.archive(layout.image(layers, **options))


def docker_archive(images, **fields):
    """From tags and their layers. As in `docker save`, a repeated layer is a symbolic link."""
    entries, manifest, first = [], [], {}
    for number, (tag, layers) in enumerate(images.items()):
        config = json.dumps(configuration(layers, **fields)).encode()
        paths = [f"{number}-{index}/layer.tar" for index in range(len(layers))]
        manifest.append({"Config": digest(config)[7:] + ".json", "RepoTags": [tag],
                         "Layers": paths})
        entries.append(file(manifest[-1]["Config"], config))
        for path, layer in zip(paths, layers):
            original = first.setdefault(layer, path)
            entries.append(file(path, layer) if original == path else
                           symlink(path, f"../{original}"))
    return tar_of(*entries, file("manifest.json", json.dumps(manifest).encode()))


def is_real_root():
    return os.getuid() == 0 and Path("/proc/self/uid_map").read_text().split()[2] != "1"


def as_another_user(bulkhead, scratch):
    """Moves the programs and kernels to where that user can reach them. Returns Popen's options."""
    for program in PLAIN.glob("bulkhead*"):
        if program.is_file():
            shutil.copy(program, scratch)
    bulkhead.program = [scratch / "bulkhead"]
    (bulkhead.home / "cache").unlink()
    shutil.copytree(prepare.KERNEL_ENTRY, bulkhead.home / "cache/kernels/default")
    return unprivileged(bulkhead.home, bulkhead.workspace)


def describe(root):
    """All that a layer can say of each path. Only a real root can unpack `owned`."""
    tree, names_of = {}, {}
    for parent, directories, files in os.walk(root):
        for path in (Path(parent, name) for name in directories + files):
            name, status = str(path.relative_to(root)), path.lstat()
            names_of.setdefault(status.st_ino, set()).add(name)
            tree[name] = {
                "mode": stat.filemode(status.st_mode), "time": status.st_mtime,
                "owner": (status.st_uid, status.st_gid), "device": status.st_rdev,
                "names": names_of[status.st_ino],
                "contents": os.readlink(path) if path.is_symlink() else
                digest(path.read_bytes()) if path.is_file() else None,
                "xattrs": {key: os.getxattr(path, key, follow_symlinks=False)
                           for key in os.listxattr(path, follow_symlinks=False)
                           if key not in ("user.rootlesscontainers", "security.selinux")}}
    return {name: facts for name, facts in tree.items()
            if is_real_root() or not name.startswith("owned")}


def records(bulkhead):
    listing = json.loads(bulkhead("image", "ls", "--json").stdout)
    return {record["name"]: record for record in listing["images"]}


def stored_tree(bulkhead, record, into):
    blob = bulkhead.home / "state/images" / f"{record['digest'][7:]}.squashfs"
    result = subprocess.run(["unsquashfs", "-q", "-n", "-d", into, blob], capture_output=True)
    assert result.returncode == 0 or not is_real_root(), result.stderr
    return describe(into)


def umoci_tree(archive, into):
    into.mkdir()
    subprocess.run(["tar", "-x", "-C", into], input=archive, check=True)
    subprocess.run(["umoci", "unpack", *([] if is_real_root() else ["--rootless"]), "--image",
                    f"{into}:latest", into / "bundle"], check=True)
    return describe(into / "bundle/rootfs")


def every_kind_of_change():
    """Three layers, with a shell in them."""
    deep, far = "long/" + "é" * 110, "/" + "far/" * 40 + "away"
    capability = "\1\0\0\2\0 " + "\0" * 14
    privileged = [
        file("null", type=tarfile.CHRTYPE, devmajor=1, devminor=3),
        file("ping", b"ping", xattrs={"security.capability": capability}),
        file("owned/far", uid=3_000_000, gid=4_000_000_000)] if is_real_root() else []
    return [tar_of(
        *shell(), directory("usr"), directory("usr/lib"), symlink("lib", "usr/lib"),
        symlink("absolute", "/usr/lib"), symlink("usr/up", "../../../usr"),
        directory("gone"), file("gone/inner", b"1"), file("gone-file", b"1"),
        directory("opaque"), directory("opaque/sub"), file("opaque/old"), file("opaque/sub/old"),
        directory("again"), file("again/old"), directory("merged"), file("merged/old"),
        directory("links"), file("links/replaced", b"first"), file("links/deleted", b"kept"),
        hard_link("links/of-replaced", "links/replaced"), file("links/lower", b"shared"),
        hard_link("links/of-deleted", "links/deleted"), hard_link("links/too", "links/deleted"),
        file("to-directory", b"1"), directory("to-file"), file("to-file/inner"),
        directory("to-link"), file("to-link/inner"), symlink("from-link", "usr"),
        symlink("over-link", "links/lower"), file("usr/lib/old"),
        directory("owned", uid=1000, gid=50, mode=0o2775), *privileged,
        file("owned/setuid", b"x", uid=7, gid=8, mode=0o4755), file("pipe", type=tarfile.FIFOTYPE),
        file("noted", xattrs={"user.a": "b\n=c", "user.edge": "x" * 73, "user.big": "y" * 900}),
        file("accented", xattrs={"user.é": "é"}), hard_link("same-pipe", "pipe"),
        directory("long"), file(deep, b"deep"), hard_link("long/" + "h" * 120, deep),
        symlink("long/link", far), symlink("long/up", "../.." + far), file("odd \udcff\033[2J"),
    ), tar_of(
        file(".wh.gone"), file(".wh.gone-file"), file(".wh.never-there"),
        directory("opaque"), file("opaque/early", b"2"), file("opaque/.wh..wh..opq"),
        directory("opaque/sub"), file("opaque/late", b"2"),
        file(".wh.again"), directory("again"), file("again/new"),
        file("same-layer", b"stays"), file(".wh.same-layer"),
        directory("merged", mode=0o1777, xattrs={"user.dir": "2"}), file("merged/new"),
        file("links/replaced", b"second"), file("links/.wh.deleted"),
        hard_link("links/upper", "links/lower"), hard_link("links/of-symlink", "over-link"),
        directory("to-directory"), file("to-directory/inner"), file("to-file", b"2"),
        symlink("to-link", "usr"), directory("from-link"), file("over-link", b"not through"),
        file("lib/relative", b"2"), file("absolute/absolute", b"2"), file("usr/up/climbed", b"2"),
        file("lib/.wh.old"), hard_link("links/through", "lib/relative"),
    ), tar_of(
        directory("gone"), file("gone/back", b"3"), file("twice", b"1"), file("twice", b"2"),
        file("big", b"\0" * 700_000 + bytes(range(256)) * 3000 + b"\0" * 600_000),
    )]
