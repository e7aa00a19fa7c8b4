cmocka = dependency('cmocka')
test_support = declare_dependency(include_directories: 'unit', dependencies: [operations, gate],
  link_with: static_library('test-support', 'unit/canonical.c', 'unit/frame_properties.c',
    'unit/rig.c', dependencies: gate))

foreach name : ['channel', 'checksum', 'frame', 'gate_limits', 'monitor', 'notices', 'policy',
  'storage_limits', 'tap', 'tcp_timers', 'terminal_filter', 'text', 'tree']
  executable('unit-' + name, 'unit' / name + '_test.c', dependencies: [cmocka, test_support])
endforeach
executable('unit-bridge_limits', 'unit/bridge_limits_test.c', dependencies: [cmocka, http])
executable('inspection-rig', 'helpers/inspection_rig.c', dependencies: supervisor)
executable('list-unignored', 'helpers/list_unignored.c', '../src/init/ignore.c', dependencies: base)
executable('import-root', 'helpers/import_root.c', dependencies: image)

# These stand in for the system around Bulkhead, so sanitizers would only be in their way.
executable('older-system', 'helpers/older_system.c', dependencies: dependency('libseccomp'),
  override_options: ['b_sanitize=none'])
executable('noisy-vmm', 'helpers/noisy_vmm.c', override_options: ['b_sanitize=none'])
executable('guest-cpuid', 'helpers/guest_cpuid.c', link_args: '-static',
  override_options: ['b_sanitize=none', 'b_pie=false'])
shared_module('meddling-shim', 'helpers/meddling_shim.c', '../src/qemu_shim/shim.c',
  include_directories: headers, name_prefix: '', override_options: ['b_sanitize=none'])
executable('jail-probe', 'helpers/jail_probe.c', dependencies: jail)
executable('jail-memory', 'helpers/jail_memory.c', dependencies: jail)
executable('jail-orphan', 'helpers/jail_orphan.c', dependencies: jail)
executable('jail-page', 'helpers/jail_page.c', dependencies: jail)
shared_module('held-clock', 'helpers/held_clock.c', name_prefix: '',
  override_options: ['b_sanitize=none'])
shared_module('failing-libc', 'helpers/failing_libc.c', name_prefix: '',
  override_options: ['b_sanitize=none'])
