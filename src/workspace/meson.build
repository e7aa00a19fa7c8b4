workspace_sources = files(
  'copies.c', 'credentials.c',
  'binary_patch.c', 'change_report.c', 'changes.c', 'copy_in.c', 'doubt.c', 'git_config.c',
  'git_copy.c', 'git_identity.c', 'git_ignore.c', 'hazards.c', 'journal.c', 'line_diff.c',
  'manifest.c', 'notes.c', 'outlook.c', 'outlook_links.c', 'replace.c', 'repository.c',
  'results.c', 'reviewed.c', 'sync_plan.c')
workspace_needs = [wire, jail, dependency('zlib')]
workspace = declare_dependency(include_directories: headers, dependencies: workspace_needs,
  link_with: static_library('workspace', workspace_sources, include_directories: headers,
    implicit_include_directories: false, dependencies: workspace_needs))
