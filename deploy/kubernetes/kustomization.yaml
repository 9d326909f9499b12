apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - disruption-budget.yaml
  - scaling.yaml
images:
  - name: streamproc
    newName: registry.example.com/streamproc # where you pushed the image
    newTag: 0.1.0
