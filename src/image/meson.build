image_sources = files(
  'arrival.c', 'cpio.c', 'kernel.c', 'kernel_fetch.c', 'kernel_modules.c', 'kernel_source.c',
  'progress.c', 'pull.c', 'reference.c', 'root_busybox.c', 'root_tar.c', 'settings.c', 'shelf.c',
  'store.c')
image_needs = [jail]
image = declare_dependency(include_directories: headers, dependencies: image_needs,
  link_with: static_library('image', image_sources, include_directories: headers,
    dependencies: image_needs))
