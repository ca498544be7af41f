# All that Usher needs of Nomad. Repeat the block for each namespace that its
# templates use.
namespace "default" {
  capabilities = [
    "parse-job",       # render job files
    "submit-job",      # register, rewrite, stop and purge jobs
    "list-jobs",       # sweep
    "read-job",        # follow evaluations and allocations
    "alloc-lifecycle", # replace an unhealthy allocation
    "read-fs",         # read tasks' logs, and batches' results and files
    "alloc-exec",      # usher exec and usher cp, in isolated tasks such as containers

    # In a raw_exec task those are a shell on the node itself. To allow that, add:
    # "alloc-node-exec",

    # For volume stages, add the next line. A Nomad before 1.10 refuses a policy that has it.
    # "host-volume-write",
  ]
}

# Jobs may mount the volumes that Usher makes.
host_volume "usher-volume-*" {
  policy = "write"
}

# Admission counts the room that other jobs take only in namespaces that it can
# read, and from Nomad 1.9.6 events come from more than one namespace only if it
# can read them all. If templates use several, or others share these nodes, add:
#
#   namespace "*" { capabilities = ["list-jobs", "read-job"] }

# Nomad takes a job with volumes only from a token that may mount them. Waiting for
# a volume needs nothing more. For your own host volumes add the following, with names as
# narrow as you can; for CSI, "csi-mount-volume" above and plugin { policy = "read" }.
#
#   host_volume "*" { policy = "write" }

node {
  policy = "read"
}
