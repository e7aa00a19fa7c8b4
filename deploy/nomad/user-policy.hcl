# For `bulkhead fleet run`, `result` and `status`.
namespace "default" {
  capabilities = ["dispatch-job", "read-job", "read-fs"]
}

node {
  policy = "read"
}
