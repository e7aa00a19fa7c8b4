image_sources = files(
  'arrival.c', 'cpio.c',
  'progress.c', 'pull.c', 'reference.c', 'root_busybox.c', 'root_tar.c', 'settings.c', 'shelf.c',
  'store.c')
image_sources += files(
  'unpack.c', 'debian/archive.c', 'debian/index.c', 'debian/mirror.c', 'debian/signature.c',
  'kernel/boot_modules.c', 'kernel/cache.c', 'kernel/download.c', 'kernel/entry.c',
  'kernel/image.c', 'kernel/module_disk.c', 'kernel/source.c')
image_needs = [jail]
image = declare_dependency(include_directories: headers, dependencies: image_needs,
  link_with: static_library('image', image_sources, include_directories: headers,
    dependencies: image_needs))
