# The middle column of Sizing in docs/design/performance.md: two workers of one core, with 1.2 GB between them.
settings:
  topics: {partitions: 12}
correlator:
  replicas: 2
  resources:
    requests: {cpu: 1, memory: 640Mi}
    limits: {memory: 2Gi}  # While one restarts, the other has all the partitions.
watcher:
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}
storeSink:
  resources:
    requests: {cpu: 250m, memory: 768Mi}
    limits: {memory: 2Gi}
