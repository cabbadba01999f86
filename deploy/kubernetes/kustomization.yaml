# Needs a Secret named vqmon with VQMON_STORE, VQMON_EXPORT, VQMON_SERVE__TOKEN and
# VQMON_SERVE__WRITE_TOKEN. app-with-sidecar.yaml is a pattern to copy, so it is not listed.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [engine.yaml, workers.yaml, agent.yaml]
images:
  - name: vqmon
    newName: vqmon  # where you pushed deploy/Dockerfile's image
    newTag: 0.1.0
