name: shakedown
description: Runs shakedown's specs or its preflight on your Karpenter and KubeVirt configuration, and uploads the reports.
inputs:
  command:
    description: run, or preflight, which builds no sandbox and annotates a pull request.
    default: run
  args:
    description: For preflight, its paths and further flags, one argument a line.
    default: .
  base:
    description: For preflight, the revision to compare with, or none. auto is the pull request's base, or else none.
    default: auto
  fail-on:
    description: For preflight, the findings that fail the step.
    default: error
  setup:
    description: The path of your manifests or dump, or a built-in setup.
    default: recommended
  karpenter:
    description: A tag of Karpenter, or the path of an executable or a checkout. auto is the setup's, or else the default.
    default: auto
  kubevirt:
    description: A series of KubeVirt, such as v1.8, or a tag. auto is the setup's, or else the default.
    default: auto
  target:
    description: sandbox or kind.
    default: sandbox
  label-filter:
    description: Which specs run.
    default: "!soak && !scale"
  shard:
    description: Which part of those specs runs, as in 2/4.
    default: 1/1
  release:
    description: The URL of a release's files, whose programs then need no build, or none. auto is the action's own, if it is used at a tag.
    default: auto
  report-dir:
    description: Where the reports go.
    default: shakedown-reports
  artifact:
    description: The name under which they are uploaded. Each leg of a matrix needs its own.
    default: shakedown
runs:
  using: composite
  steps:
    - id: pins
      shell: bash
      env: {COMMAND: "${{ inputs.command }}", SELECTION: "${{ inputs.label-filter }} ${{ inputs.shard }}"}
      run: |
        [[ $COMMAND == run || $COMMAND == preflight ]] || { echo "the input command must be run or preflight" >&2; exit 2; }
        cd "$GITHUB_ACTION_PATH"
        echo "source=$(find go.* cmd deploy fixtures framework internal reports suites -type f | sort | git hash-object --stdin-paths | git hash-object --stdin)" >>"$GITHUB_OUTPUT"
        echo "go=$(sed -n 's/^go //p' go.mod)" >>"$GITHUB_OUTPUT"
        echo "selection=$(git hash-object --stdin <<<"$SELECTION")" >>"$GITHUB_OUTPUT"
        echo "key=$(cat internal/simulator/upstream/*.go internal/simulator/upstream/pins/* | git hash-object --stdin)" >>"$GITHUB_OUTPUT"
    - id: built
      if: inputs.command == 'preflight'
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/shakedown
        key: shakedown-program-${{ runner.os }}-${{ runner.arch }}-${{ steps.pins.outputs.source }}
    - uses: actions/setup-go@v6
      if: steps.built.outputs.cache-hit != 'true'
      with: {go-version: "${{ steps.pins.outputs.go }}", cache: false}
    - id: programs
      if: inputs.command == 'run'
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/shakedown-cache/programs
        key: shakedown-${{ runner.os }}-${{ runner.arch }}-${{ steps.pins.outputs.key }}-${{ inputs.karpenter }}-${{ inputs.kubevirt }}-${{ hashFiles(inputs.setup) }}-${{ steps.pins.outputs.selection }}
        restore-keys: shakedown-${{ runner.os }}-${{ runner.arch }}-${{ steps.pins.outputs.key }}-${{ inputs.karpenter }}-${{ inputs.kubevirt }}-
    - if: steps.built.outputs.cache-hit != 'true'
      shell: bash
      run: make -C "$GITHUB_ACTION_PATH" install PREFIX="$RUNNER_TEMP/shakedown"
    - if: inputs.command == 'preflight' && steps.built.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/shakedown
        key: ${{ steps.built.outputs.cache-primary-key }}
    - shell: bash
      run: echo "$RUNNER_TEMP/shakedown/bin" >>"$GITHUB_PATH"
    - if: inputs.command == 'preflight'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/hack/action-preflight.sh"'
      env:
        ARGS: ${{ inputs.args }}
        BASE: ${{ inputs.base }}
        EVENT_BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
        FAIL_ON: ${{ inputs.fail-on }}
        REPORTS: ${{ inputs.report-dir }}
    # Each kind node takes some tens of inotify instances.
    - if: inputs.command == 'run' && inputs.target == 'kind'
      shell: bash
      run: sudo sysctl fs.inotify.max_user_instances=1024
    - if: inputs.command == 'run'
      shell: bash
      run: |
        if [[ $RELEASE != auto ]]; then
          export SHAKEDOWN_RELEASE=${RELEASE:?the input release is empty}
        elif [[ $TAG =~ ^v[0-9]+\.[0-9]+\.[0-9]+ ]]; then
          export SHAKEDOWN_RELEASE=$GITHUB_SERVER_URL/$OWN/releases/download/$TAG
        fi
        shakedown run --setup "$SETUP" --karpenter "$KARPENTER" --kubevirt "$KUBEVIRT" --target "$TARGET" --label-filter "$FILTER" --shard "$SHARD" --report-dir "$REPORTS"
      env:
        RELEASE: ${{ inputs.release }}
        OWN: ${{ github.action_repository }}
        TAG: ${{ github.action_ref }}
        SHARD: ${{ inputs.shard }}
        SHAKEDOWN_CACHE: ${{ runner.temp }}/shakedown-cache
        SETUP: ${{ inputs.setup }}
        KARPENTER: ${{ inputs.karpenter }}
        KUBEVIRT: ${{ inputs.kubevirt }}
        TARGET: ${{ inputs.target }}
        FILTER: ${{ inputs.label-filter }}
        REPORTS: ${{ inputs.report-dir }}
    # A run records the versions once it has all the programs that its specs need, whatever its verdict.
    - id: record
      if: ${{ !cancelled() && inputs.command == 'run' && steps.programs.outputs.cache-hit != 'true' }}
      shell: bash
      env: {REPORTS: "${{ inputs.report-dir }}"}
      run: if grep -qs '"kubernetes":' -- "$REPORTS/run.json"; then echo whole=true >>"$GITHUB_OUTPUT"; fi
    - uses: actions/cache/save@v4
      if: ${{ !cancelled() && steps.record.outputs.whole == 'true' }}
      with:
        path: ${{ runner.temp }}/shakedown-cache/programs
        key: ${{ steps.programs.outputs.cache-primary-key }}
    - uses: actions/upload-artifact@v4
      if: always()
      with: {name: "${{ inputs.artifact }}", path: "${{ inputs.report-dir }}"}
