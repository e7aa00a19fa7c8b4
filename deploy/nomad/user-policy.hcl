# For `bulkhead fleet run`, `result` and `status`, and `bulkhead serve --fleet`. Never add alloc-exec
# or submit-job: under raw_exec, either is a shell on every node.
namespace "default" {
  capabilities = ["dispatch-job", "read-job", "read-fs"]
}

node {
  policy = "read"
}
