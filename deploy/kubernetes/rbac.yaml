# What Deputy may do in a cluster. It is never given Secrets or ConfigMaps.
#
# Deputy runs in the namespace "deputy" and watches "shop". Copy the RoleBinding
# for each of your namespaces. This file lets it only read: act/binding.yaml
# grants deputy-act.
apiVersion: v1
kind: ServiceAccount
metadata: {name: deputy, namespace: deputy}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: deputy-read}
rules:
  - apiGroups: [""]
    resources: [pods, services, endpoints, events, persistentvolumeclaims, resourcequotas, serviceaccounts]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [replicasets, controllerrevisions]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies, ingresses]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: deputy-read-cluster}
rules:
  - apiGroups: [""]
    resources: [nodes, persistentvolumes]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list]
---
# A dry run needs the same right as the write. Add resourceNames to narrow it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: deputy-act}
rules:
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: deputy-read-cluster}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: deputy-read-cluster}
subjects: [{kind: ServiceAccount, name: deputy, namespace: deputy}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: deputy-read, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: deputy-read}
subjects: [{kind: ServiceAccount, name: deputy, namespace: deputy}]
