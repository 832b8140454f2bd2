# A patch for workers.yaml. First put seccomp.json on each node, as /var/lib/kubelet/seccomp/stockade.json.
#
#   kubectl --namespace stockade patch deployment worker --patch-file deploy/full-isolation.yaml
spec:
  template:
    spec:
      securityContext:
        seccompProfile:
          type: Localhost
          localhostProfile: stockade.json
