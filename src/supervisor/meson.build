supervisor_sources = files(
  'boot.c', 'enrolment.c', 'halt.c', 'layer.c', 'listeners.c', 'phases.c', 'ports.c', 'reader.c',
  'sandbox.c', 'start_event.c', 'supervisor.c', 'service/counter_files.c', 'service/serve.c',
  'service/service.c', 'service/wrapped_vmm.c',
  'port_orders.c', 'ports_stored.c')
supervisor_sources += files('volumes.c')
supervisor_needs = [job, vmm, network]
supervisor = declare_dependency(include_directories: headers, dependencies: supervisor_needs,
  link_with: static_library('supervisor', supervisor_sources, include_directories: headers,
    implicit_include_directories: false, dependencies: supervisor_needs))
