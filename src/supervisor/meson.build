supervisor_sources = files(
  'boot.c', 'clock.c', 'enrolment.c', 'halt.c', 'layer.c', 'listeners.c', 'phases.c',
  'port_orders.c', 'ports.c', 'ports_stored.c', 'reader.c', 'resume.c', 'sandbox.c', 'saving.c',
  'start_event.c', 'supervisor.c', 'volumes.c', 'service/counter_files.c', 'service/serve.c',
  'service/service.c', 'service/wrapped_vmm.c')
supervisor_needs = [job, vmm, network]
supervisor = declare_dependency(include_directories: headers, dependencies: supervisor_needs,
  link_with: static_library('supervisor', supervisor_sources, include_directories: headers,
    implicit_include_directories: false, dependencies: supervisor_needs))
