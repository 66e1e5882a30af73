# Runs devmux's device plugin on each node that has the label devmux.local/node=true.
#
# devmux has no image. This pod runs the program that is installed on the node, in the node's root,
# so it always matches the daemon, and the paths that it gives the kubelet are the node's. Any image
# that has `chroot` will do. The pod is in effect root on the node.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: devmux-device-plugin
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: devmux-device-plugin
  template:
    metadata:
      labels:
        app.kubernetes.io/name: devmux-device-plugin
    spec:
      nodeSelector:
        devmux.local/node: "true"
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
      containers:
        - name: plugin
          image: docker.io/library/busybox:1.36
          command: [chroot, /node, devmux-kubernetes]
          # devmux-kubernetes --help lists the others.
          args: [--unit=1GiB]
          securityContext:
            privileged: true
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          volumeMounts:
            - {name: node, mountPath: /node, mountPropagation: HostToContainer}
      volumes:
        - name: node
          hostPath: {path: /, type: Directory}
