# The environment `cluster` needs the variables AWS_ROLE and AWS_REGION. The role trusts GitHub's OIDC provider, and allows sessions of five hours.
name: cluster
on:
  workflow_dispatch:
    inputs:
      cluster: {description: The EKS cluster's name, required: true}
      config: {description: The path of the configuration file}
      filter: {description: The label filter, default: smoke}
permissions: {contents: read, id-token: write}
concurrency: cluster-${{ inputs.cluster }}
env:
  CONTEXT: ${{ inputs.cluster }}
  CONFIG: ${{ inputs.config }}
  FILTER: ${{ inputs.filter }}
jobs:
  run:
    runs-on: ubuntu-latest
    environment: cluster
    timeout-minutes: 280
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ vars.AWS_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
          role-duration-seconds: 18000
      - run: aws eks update-kubeconfig --name "$CONTEXT" --alias "$CONTEXT"
      - run: make cluster-run
      - uses: actions/upload-artifact@v4
        if: always()
        with: {name: cluster, path: _artifacts/cluster}
  # A job of its own has new credentials, and runs even if the first one's machine was lost.
  sweep:
    needs: run
    if: always()
    runs-on: ubuntu-latest
    environment: cluster
    timeout-minutes: 110
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ vars.AWS_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
          role-duration-seconds: 7200
      - run: aws eks update-kubeconfig --name "$CONTEXT" --alias "$CONTEXT"
      - run: make cluster-sweep
