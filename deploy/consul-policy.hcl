# All that Usher needs of Consul. It only reads; Nomad registers the services.
service_prefix "" {
  policy = "read"
}

node_prefix "" {
  policy = "read"
}
