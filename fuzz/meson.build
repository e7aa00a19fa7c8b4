# With -Dlibfuzzer=true these search; otherwise they replay the files that they are given.
driver = get_option('libfuzzer') ? [] : files('replay.c')
foreach name : ['client_hello', 'dhcp', 'dns', 'evidence', 'frames', 'messages', 'policy', 'rings',
    'specification', 'tcp', 'unpacker', 'vhost_user', 'git_remote', 'workspace', 'profile']
  executable(name, name + '.c', driver, dependencies: [test_support, unpacker, recovery, git_remote],
    link_args: get_option('libfuzzer') ? ['-fsanitize=fuzzer'] : [])
endforeach
executable('debian', 'debian.c', driver, dependencies: [image, unpacker],
  link_args: get_option('libfuzzer') ? ['-fsanitize=fuzzer'] : [])
foreach name : ['api', 'node']
  executable(name, name + '.c', driver, dependencies: api,
    link_args: get_option('libfuzzer') ? ['-fsanitize=fuzzer'] : [])
endforeach
foreach name : ['courier', 'http']
  executable(name, name + '.c', driver, dependencies: courier,
    link_args: get_option('libfuzzer') ? ['-fsanitize=fuzzer'] : [])
endforeach
foreach name : ['advisories', 'kernel_facts', 'report']
  executable(name, name + '.c', driver, dependencies: audit,
    link_args: get_option('libfuzzer') ? ['-fsanitize=fuzzer'] : [])
endforeach
