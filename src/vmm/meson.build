vmm_sources = files(
  'accelerator.c', 'device_state.c', 'monitor.c', 'private_memory.c', 'qemu.c', 'scratch.c',
  'template.c', 'template_failures.c', 'template_file.c', 'template_lock.c', 'top_layer.c',
  'vmm.c')
vmm_needs = [image, wire]
vmm = declare_dependency(include_directories: headers, dependencies: vmm_needs,
  link_with: static_library('vmm', vmm_sources, include_directories: headers,
    implicit_include_directories: false, dependencies: vmm_needs))
