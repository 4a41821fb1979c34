name: release
on:
  push: {tags: ["v[0-9]+.[0-9]+.[0-9]+"]}
permissions: {contents: read}
jobs:
  matrix:
    uses: ./.github/workflows/matrix.yaml
  release:
    needs: matrix
    runs-on: ubuntu-latest
    timeout-minutes: 180
    permissions: {contents: write, packages: write}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - run: make release VERSION="$GITHUB_REF_NAME"
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with: {registry: ghcr.io, username: "${{ github.actor }}", password: "${{ github.token }}"}
      # The image goes first, since the release points at it.
      - run: make release-image VERSION="$GITHUB_REF_NAME"
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
        env: {GH_TOKEN: "${{ github.token }}"}
