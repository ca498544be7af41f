# A policy for nomad-autoscaler that sizes one node pool by what runs in it and what waits for it.
# Usher sends Nomad nothing that does not fit, so Nomad's own blocked evaluations show no demand.
#
# Set the pool's name, what a node has (16000 MB and 10000 MHz here) and the target. The first term needs
# Nomad's telemetry in the same Prometheus, with publish_node_metrics on.
scaling "usher-default-pool" {
  enabled = true
  min     = 1
  max     = 20

  policy {
    cooldown            = "5m"
    evaluation_interval = "1m"

    check "memory" {
      source = "prometheus"
      query  = <<-QUERY
        ceil((
          (sum(nomad_client_allocated_memory{node_pool="default"}) or vector(0))
          + max(usher_waiting_memory_mb{node_pool="default"})
        ) / 16000)
      QUERY

      strategy "pass-through" {}
    }

    check "cpu" {
      source = "prometheus"
      query  = <<-QUERY
        ceil((
          (sum(nomad_client_allocated_cpu{node_pool="default"}) or vector(0))
          + max(usher_waiting_cpu_mhz{node_pool="default"})
        ) / 10000)
      QUERY

      strategy "pass-through" {}
    }

    target "aws-asg" {
      aws_asg_name        = "nomad-clients"
      node_pool           = "default"
      node_drain_deadline = "1h"
    }
  }
}
