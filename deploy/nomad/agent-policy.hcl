# Lets the agent set its node's metadata. Nomad has no narrower right for that.
#   nomad acl policy apply -namespace default -job bulkhead-agent bulkhead-agent agent-policy.hcl
node {
  policy = "write"
}
