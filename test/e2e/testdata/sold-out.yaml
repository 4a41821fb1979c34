version: 1
steps:
  - fault: {kind: no-capacity, zone: us-west-2a}
  - deploy: {guests: {linux: 1}}
  - expect: running
  - lift: no-capacity
