# Each file of data/ becomes a list of numbers that embedded.c includes.
embedded = []
foreach name : ['advisories.json', 'debian_fixes.json', 'interfaces.json', 'report.css',
                'report.html', 'report.js']
  embedded += custom_target(input: '../../data' / name, output: name + '.inc', capture: true,
    command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed "s/[0-9][0-9]*/&,/g"', '@INPUT@'])
endforeach

audit_sources = files(
  'audit.c', 'dates.c', 'embedded.c', 'json_files.c', 'json_skim.c', 'print.c', 'prometheus.c',
  'tree.c', 'values.c',
  'advisories/arch.c', 'advisories/catalogue.c', 'advisories/csaf.c', 'advisories/cve5.c',
  'advisories/debian_tracker.c', 'advisories/fix_table.c', 'advisories/import.c',
  'advisories/kev.c', 'advisories/openvex.c', 'advisories/osv.c', 'advisories/own.c',
  'advisories/records.c', 'advisories/store.c', 'advisories/updateinfo.c',
  'exposure/backends.c', 'exposure/exposure.c', 'exposure/hardening.c', 'exposure/netlink.c',
  'exposure/path.c', 'exposure/processes.c', 'exposure/spaces.c', 'exposure/vm.c',
  'fleet/actions.c', 'fleet/answer.c', 'fleet/csv.c', 'fleet/fleet.c', 'fleet/merge.c',
  'fleet/page.c', 'fleet/parts.c', 'fleet/saved_audit.c',
  'inventory/csv.c', 'inventory/headings.c', 'inventory/inventory.c', 'inventory/json.c',
  'inventory/names.c', 'inventory/provider.c',
  'kernel/build.c', 'kernel/changelog.c', 'kernel/finding.c', 'kernel/host.c',
  'kernel/identify.c', 'kernel/installed.c', 'kernel/lines.c', 'kernel/live_patch.c',
  'kernel/next_step.c', 'kernel/statements.c', 'kernel/timeline.c', 'kernel/upstream.c',
  'kernel/verdict.c', 'kernel/versions.c')
audit_needs = [base, dependency('libsolv'), dependency('sqlite3'), dependency('libmnl'),
  cc.find_library('csv'), dependency('expat'), dependency('zlib'), dependency('threads')]
audit = declare_dependency(include_directories: headers, dependencies: audit_needs,
  link_with: static_library('audit', audit_sources, embedded, include_directories: headers,
    dependencies: audit_needs))

feeds_sources = files('feeds/archive.c', 'feeds/main.c', 'feeds/update.c',
  '../base/download.c', '../base/http.c')
feeds_needs = [audit, dependency('libarchive'), dependency('libcurl', version: '>=7.85')]
