# Made from the program's --help, which a cross build cannot run.
if meson.can_run_host_binaries() and not sanitized
  custom_target('manuals', output: ['man1', 'bulkhead', '_bulkhead'],
    command: [find_program('python3'), '-B', files('generate.py'), program, '@OUTPUT@'],
    depend_files: files('bash.in', 'bulkhead.1.in', 'commands.py', 'completion.py',
      'git-remote-bulkhead.1.in', 'pages.py', 'zsh.in'),
    install: true, install_dir: [get_option('mandir'),
      get_option('datadir') / 'bash-completion/completions',
      get_option('datadir') / 'zsh/site-functions'])
endif
