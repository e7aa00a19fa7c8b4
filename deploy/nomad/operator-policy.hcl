# For `bulkhead fleet isolate` and `restore`, which move the batch jobs of every namespace.
namespace "*" {
  capabilities = ["read-job", "read-fs", "alloc-lifecycle"]
}

node {
  policy = "write"
}
