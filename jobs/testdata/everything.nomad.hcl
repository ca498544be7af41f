job "everything" {
  region      = "global"
  datacenters = ["dc1"]
  priority    = 60
  all_at_once = true
  meta { team = "a" }

  update {
    max_parallel = 2
    canary       = 1
    stagger      = "5s"
  }
  migrate { max_parallel = 2 }
  reschedule { delay = "10s" }
  spread {
    attribute = "${node.datacenter}"
    target "dc1" { percent = 100 }
  }

  group "web" {
    count                 = 3
    shutdown_delay        = "1s"
    max_client_disconnect = "1m"
    ephemeral_disk { sticky = true }
    restart { attempts = 4 }
    scaling { max = 5 }
    volume "data" {
      type   = "host"
      source = "data"
    }
    network {
      mode     = "bridge"
      hostname = "web"
      dns { servers = ["127.0.0.1"] }
      port "http" { to = 80 }
    }
    service {
      name        = "web"
      port        = "http"
      canary_tags = ["new"]
      check {
        type     = "http"
        path     = "/"
        interval = "5s"
        timeout  = "1s"
        header { Host = ["web"] }
        check_restart { limit = 3 }
      }
      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "db"
              local_bind_port  = 5432
            }
            expose {
              path {
                path            = "/metrics"
                local_path_port = 80
                listener_port   = "http"
              }
            }
          }
        }
      }
    }

    task "main" {
      driver      = "docker"
      user        = "nobody"
      leader      = true
      kill_signal = "SIGHUP"
      config {
        image = "web:1"
        labels { a = "b" }
        ulimit { nofile = 1048576 }
      }
      identity { env = true }
      vault { policies = ["read"] }
      logs { max_files = 2 }
      artifact {
        source = "http://127.0.0.1/a.zip"
        options { archive = "zip" }
      }
      template {
        data        = "{{ env \"A\" }}"
        destination = "local/a"
        change_mode = "script"
        change_script { command = "/bin/true" }
        wait { min = "1s" }
      }
      volume_mount {
        volume      = "data"
        destination = "/data"
      }
      resources {
        cores      = 1
        memory_max = 512
        device "nvidia/gpu" { count = 2 }
      }
    }
  }
}
