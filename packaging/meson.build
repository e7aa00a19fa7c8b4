# libbulkhead-frame. A static library has no version script, so its inner names get a prefix.
prefixed = []
foreach name : ['checksum_finish', 'checksum_ip4_header', 'frame_parse', 'offload_read', 'sum_avx2',
                'sum_bytes', 'sum_portable', 'sum_pseudo_header', 'sum_scalar']
  prefixed += '-D@0@=bh_inner_@0@'.format(name)
endforeach

symbols = meson.current_source_dir() / 'libbulkhead-frame.map'
public_frame = both_libraries('bulkhead-frame', frame_sources, include_directories: headers,
  c_args: prefixed, link_args: '-Wl,--version-script=' + symbols, link_depends: symbols,
  version: '1.0.0', install: true)
install_headers('../include/bulkhead/frame.h', subdir: 'bulkhead')
import('pkgconfig').generate(public_frame, name: 'bulkhead-frame',
  description: 'Validation of virtio-net frames and their offload headers')

docdir = get_option('datadir') / 'doc/bulkhead'
install_data('../README.md', '../SECURITY.md', install_dir: docdir)
install_subdir('../docs', install_dir: docdir)
install_subdir('../deploy/nomad', install_dir: docdir / 'deploy')

places = {'bindir': get_option('prefix') / get_option('bindir')}
# Not into /etc/apparmor.d, where AppArmor 3 would choke on it; docs/install.md says when to.
configure_file(input: 'apparmor.in', output: 'bulkhead', configuration: places,
  install_dir: get_option('datadir') / 'bulkhead/apparmor')
foreach unit : ['advisories.service', 'audit.service', 'gate@.service']
  configure_file(input: '../deploy/systemd/bulkhead-' + unit + '.in', output: 'bulkhead-' + unit,
    configuration: places, install_dir: 'lib/systemd/system')
endforeach
install_data('../deploy/systemd/bulkhead-audit.timer', install_dir: 'lib/systemd/system')
