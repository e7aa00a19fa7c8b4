# It is linked statically and without Jansson or OpenSSL, so it compiles what it shares by itself.
init_sources = files(
  'account.c', 'changes.c', 'commits.c', 'connections.c', 'containers.c', 'copies.c', 'disks.c',
  'encodings.c', 'freeze.c', 'ignore.c', 'java_store.c', 'main.c', 'mapped_mount.c', 'memory.c',
  'modules.c', 'network.c', 'nss_store.c', 'processors.c', 'root_tar.c', 'sudo.c', 'sync.c',
  'system.c', 'tasks.c', 'trim.c', 'trust.c', 'tunnels.c', 'volumes.c', 'worker.c', 'workspace.c',
  '../base/base.c', '../base/buffer.c', '../base/error.c', '../base/files.c', '../base/home.c',
  '../base/io.c', '../base/loop.c', '../base/process.c', '../base/text.c', '../base/units.c',
  '../wire/call.c', '../wire/channel.c', '../wire/guest_message.c', '../wire/selection.c',
  '../wire/tree_pack.c', '../wire/tree_read.c', '../wire/tree_unpack.c', 'call/call.c',
  'call/files.c', 'call/json_writer.c', 'call/keeper.c', 'call/metrics.c', 'call/processes.c',
  'call/watch.c')
