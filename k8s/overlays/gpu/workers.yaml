# A JSON patch, because a merge would replace the whole list of groups.
- op: replace
  path: /spec/workerGroupSpecs/0/groupName
  value: gpu
- op: replace
  path: /spec/workerGroupSpecs/0/maxReplicas
  value: 4
# One GPU a pod lets the cluster grow by single GPUs. The spare cores are for Ray Data.
- op: replace
  path: /spec/workerGroupSpecs/0/template/spec/containers/0/resources/limits
  value: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}
- op: add
  path: /spec/workerGroupSpecs/0/template/spec/tolerations
  value:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
