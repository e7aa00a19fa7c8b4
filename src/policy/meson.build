preset_files = []
foreach name : [
    'alpine', 'anthropic', 'conda', 'crates', 'debian', 'dockerhub', 'gemini', 'ghcr', 'github',
    'gitlab', 'go', 'huggingface', 'maven', 'npm', 'openai', 'pypi', 'rubygems', 'ubuntu']
  preset_files += files('../../data/presets' / name + '.policy')
endforeach
install_data(preset_files, install_dir: get_option('datadir') / 'bulkhead/presets')
# Built in, so that what a preset allows never depends on where Bulkhead was started.
presets = custom_target(input: preset_files, output: 'presets.inc', capture: true,
  command: [embed_texts, '@', '@INPUT@'])

policy_sources = files(
  'address.c', 'explain.c', 'file.c', 'index.c', 'judge.c', 'path.c', 'policy.c', 'presets.c',
  'host_service.c', 'question.c', 'rule.c')
policy_needs = [wire, dependency('libidn2')]
policy = declare_dependency(include_directories: headers, dependencies: policy_needs,
  link_with: static_library('policy', policy_sources, presets, include_directories: headers,
    dependencies: policy_needs))
