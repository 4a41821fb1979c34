# A sandbox's nodes come and go in seconds.
version: 1
aws:
  fisRole: arn:aws:iam::111122223333:role/shakedown-fis
budgets:
  controller: 1m
  vm-on-existing-node: 1m
  vm-on-new-node: 2m
  devices-register: 10s
  node-removal: 2m
  fault-lands: 1m
  outage: 40s
  recovery: 6m
  no-progress: 10s
  no-address: 3s
  lull: 40s
caps: {nodes: 12, time: 2h, dollars: 200}
