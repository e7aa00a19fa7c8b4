base_sources = files(
  'base.c', 'buffer.c', 'digest.c', 'distribution.c', 'error.c', 'files.c', 'helper.c', 'home.c',
  'io.c', 'json.c', 'lock.c', 'loop.c', 'options.c', 'process.c', 'signals.c', 'siphash.c',
  'sparse_file.c', 'table.c', 'terminal_filter.c', 'text.c', 'text_file.c', 'units.c')
base_needs = [dependency('jansson'), dependency('libcrypto')]
base = declare_dependency(include_directories: headers, dependencies: base_needs,
  link_with: static_library('base', base_sources, include_directories: headers,
    implicit_include_directories: false, dependencies: base_needs))
embed_texts = find_program('embed_texts.sh')
