unpacker_sources = files(
  'archive.c', 'erofs.c', 'extent.c', 'flatten.c', 'layer.c', 'manifest.c', 'package.c',
  'root_tree.c', 'spool.c', 'tar_writer.c')
unpacker_needs = [wire, dependency('libarchive')]
unpacker = declare_dependency(include_directories: headers, dependencies: unpacker_needs,
  link_with: static_library('unpacker', unpacker_sources, include_directories: headers,
    implicit_include_directories: false, dependencies: unpacker_needs))
