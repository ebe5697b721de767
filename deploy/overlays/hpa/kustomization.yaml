# replace-upstream, scaled by CPU. The component can be added to any other overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../replace-upstream]
components: [../../components/hpa]
