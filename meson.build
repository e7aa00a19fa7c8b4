project('bulkhead', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0',
  default_options: [
    'c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true',
  ])

cc = meson.get_compiler('c')
sanitized = get_option('b_sanitize') != 'none'

add_project_arguments(
  '-D_GNU_SOURCE', '-DBULKHEAD_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wconversion', '-Wshadow', '-Wformat=2', '-Wvla', '-Wstrict-prototypes', '-Wundef',
    '-Wmissing-prototypes', '-Wimplicit-fallthrough', '-Wwrite-strings',
    '-fstack-protector-strong', '-fstack-clash-protection', '-fcf-protection',
    '-ftrivial-auto-var-init=zero'),
  sanitized ? ['-fno-sanitize-recover=all'] : ['-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3'],
  language: 'c')
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')

headers = include_directories('src', 'include')
subdir('src')
subdir('packaging')

# The programs are declared here so that they land side by side, where `bulkhead` looks for them.
helpers = get_option('libexecdir') / 'bulkhead'
program = executable('bulkhead', cli_sources,
  dependencies: [recovery, mcp, api, audit, dependency('libpcap')],
  install: true)
executable('git-remote-bulkhead', 'src/git_remote/main.c', dependencies: git_remote, install: true)
executable('bulkhead-advisories', feeds_sources, dependencies: feeds_needs,
  install: true, install_dir: helpers)
executable('bulkhead-download', 'src/download/main.c', 'src/base/download.c', 'src/base/http.c',
  dependencies: [base, dependency('libcurl', version: '>=7.85')],
  install: true, install_dir: helpers)
executable('bulkhead-fleet', fleet_sources, dependencies: fleet_needs,
  install: true, install_dir: helpers)
install_subdir('deploy/nomad', install_dir: get_option('datadir') / 'bulkhead')
install_data('deploy/collect.sh', install_dir: get_option('datadir') / 'bulkhead')
executable('bulkhead-gate', 'src/gate/main.c', dependencies: [gate, jail],
  install: true, install_dir: helpers)
executable('bulkhead-inspector', inspector_sources, dependencies: [http, jail],
  install: true, install_dir: helpers)
executable('bulkhead-courier', 'src/courier/main.c', dependencies: [courier, jail],
  install: true, install_dir: helpers)
executable('bulkhead-unpacker', 'src/unpacker/main.c', dependencies: [unpacker, jail],
  install: true, install_dir: helpers)
# It runs in images that have no libc. Sanitizers cannot be linked statically.
executable('bulkhead-init', init_sources, include_directories: headers,
  c_args: '-ffunction-sections', link_args: ['-static', '-s', '-Wl,--gc-sections'], pie: false,
  override_options: ['b_sanitize=none', 'b_pie=false'], install: true, install_dir: helpers)
# It is loaded into QEMU, which has no sanitizer's runtime.
shared_module('bulkhead-qemu-shim', 'src/qemu_shim/shim.c', include_directories: headers,
  name_prefix: '', override_options: ['b_sanitize=none'], install: true, install_dir: helpers,
  install_mode: 'rwxr-xr-x')
subdir('packaging/manuals')

if get_option('tests')
  subdir('tests')
  subdir('fuzz')
  subdir('bench')
endif
