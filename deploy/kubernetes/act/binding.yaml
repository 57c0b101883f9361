# Lets Deputy restart, roll back and scale in "shop". Apply it only where Deputy may act.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: deputy-act, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: deputy-act}
subjects: [{kind: ServiceAccount, name: deputy, namespace: deputy}]
