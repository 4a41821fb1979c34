version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - lll
    - misspell
    - nolintlint
    - revive
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    misspell:
      ignore-rules: [catalogue]
    lll: {line-length: 120}
    revive:
      enable-default-rules: true
      rules:
        - name: dot-imports
          arguments:
            - allowed-packages: &dsl [github.com/onsi/ginkgo/v2, github.com/onsi/gomega, github.com/shakedown/shakedown/framework]
    staticcheck: {dot-import-whitelist: *dsl}
    # The layers, from the bottom. Of this module, each may import only what it allows; `$` ends an exact path.
    depguard:
      rules:
        foundations:
          list-mode: lax
          files: ["**/internal/{cloud,git,kube,process,strict,text}/**", "!$test"]
          deny: &module-and-ginkgo [{pkg: github.com/shakedown/shakedown}, {pkg: github.com/onsi/ginkgo}]
          allow: &foundations
            - &cloud github.com/shakedown/shakedown/internal/cloud
            - &kube github.com/shakedown/shakedown/internal/kube
            - &process github.com/shakedown/shakedown/internal/process
            - &strict github.com/shakedown/shakedown/internal/strict
            - &text github.com/shakedown/shakedown/internal/text
        vocabulary:
          list-mode: lax
          files: ["**/{fixtures,deploy}/**", "**/framework/finding/**", "**/framework/target/*.go", "!$test"]
          deny: *module-and-ginkgo
          allow: *foundations
        # What judges evidence must not see how a fault was planted.
        analysis:
          list-mode: lax
          files: ["**/internal/analysis/**", "!$test"]
          deny: *module-and-ginkgo
          allow: [*cloud, *kube, *strict, *text,
            &fixtures github.com/shakedown/shakedown/fixtures,
            &finding github.com/shakedown/shakedown/framework/finding,
            &analysis github.com/shakedown/shakedown/internal/analysis]
        # A stand-in must not be shaped by what judges it.
        simulator:
          list-mode: lax
          files: ["**/internal/simulator/**", "!$test"]
          deny: *module-and-ginkgo
          allow: [*cloud, *kube, *process, *text, *fixtures,
            &target github.com/shakedown/shakedown/framework/target$,
            &simulator github.com/shakedown/shakedown/internal/simulator]
        reports:
          list-mode: lax
          files: ["**/reports/**", "!$test"]
          deny: *module-and-ginkgo
          allow: [*strict, *text, *finding, github.com/onsi/ginkgo/v2/types,
            &reports github.com/shakedown/shakedown/reports]
        faults-and-guards:
          list-mode: lax
          files: ["**/framework/fault/**", "**/internal/guard/**", "!$test"]
          deny: *module-and-ginkgo
          allow: [*cloud, *kube, *text, *finding, *target, *analysis]
        real-cluster:
          list-mode: lax
          files: ["**/framework/target/cluster/**", "!$test"]
          deny: *module-and-ginkgo
          allow: [*cloud, *kube, *strict, *text, *target, *analysis,
            &deploy github.com/shakedown/shakedown/deploy,
            &cluster github.com/shakedown/shakedown/framework/target/cluster]
        onboarding:
          list-mode: lax
          files: ["**/internal/onboard/**", "!$test"]
          deny: *module-and-ginkgo
          allow: [*cloud, *kube, *text, *target, *cluster]
        setup:
          list-mode: lax
          files: ["**/internal/setup/**", "!$test"]
          deny: *module-and-ginkgo
          allow: [*cloud, *kube, *strict, *text, *fixtures, *analysis, *simulator]
        # What copies a lab calls no cluster.
        labs:
          list-mode: lax
          files: ["**/internal/lab/**", "!$test"]
          deny: *module-and-ginkgo
          allow: [*kube, *text, *fixtures, *analysis]
        session:
          list-mode: lax
          files: ["**/internal/session/**", "!$test"]
          deny: *module-and-ginkgo
          allow: [*kube, *text, *finding, *target, *analysis, *reports,
            &lab github.com/shakedown/shakedown/internal/lab,
            &fault github.com/shakedown/shakedown/framework/fault,
            &guard github.com/shakedown/shakedown/internal/guard]
        framework:
          list-mode: lax
          files: ["**/framework/*.go", "!$test"]
          deny: &module [{pkg: github.com/shakedown/shakedown}]
          allow: [*kube, *text, *fixtures, *finding, *target, *analysis, *reports, *fault,
            &session github.com/shakedown/shakedown/internal/session]
        subjects:
          list-mode: lax
          files: ["**/framework/{disk,drill,karpenter,lab,metrics,nodepool,ovn,vm,workload}/**", "!$test"]
          deny: *module
          allow: [*cloud, *kube, *text, *fixtures, *finding, *target, *analysis, *reports, *fault, *guard, *session, *lab,
            &framework github.com/shakedown/shakedown/framework$,
            &disk github.com/shakedown/shakedown/framework/disk,
            &karpenter github.com/shakedown/shakedown/framework/karpenter,
            &metrics github.com/shakedown/shakedown/framework/metrics,
            &nodepool github.com/shakedown/shakedown/framework/nodepool,
            &ovn github.com/shakedown/shakedown/framework/ovn,
            &vm github.com/shakedown/shakedown/framework/vm,
            &workload github.com/shakedown/shakedown/framework/workload]
        harness:
          list-mode: lax
          files: ["**/internal/harness/**", "!$test"]
          deny: *module
          allow: [*kube, *text, *fixtures, *target, *reports, *fault, *guard, *session,
            *framework, *disk, *karpenter, *nodepool, *vm]
        scenarios-and-incidents:
          list-mode: lax
          files: ["**/internal/{incident,scenario}/**", "!$test"]
          deny: *module-and-ginkgo
          allow: [*cloud, *kube, *strict, *text, *fixtures, *finding, *target, *analysis, *fault, *guard, *lab, *framework,
            &copies github.com/shakedown/shakedown/framework/lab,
            &scenario github.com/shakedown/shakedown/internal/scenario]
        # A spec must mean the same on every target.
        specs:
          list-mode: lax
          files: ["**/suites/*/**", "!$test"]
          deny: *module
          allow: [*cloud, *kube, *strict, *text, *fixtures, *finding, *target, *analysis, *reports, *fault, *session,
            *framework, *disk, *karpenter, *metrics, *nodepool, *ovn, *vm, *workload, *lab, *copies, *scenario,
            github.com/shakedown/shakedown/framework/drill,
            github.com/shakedown/shakedown/suites/scenario,
            &harness github.com/shakedown/shakedown/internal/harness]
        runner:
          list-mode: lax
          files: ["**/internal/runner/**", "!$test"]
          deny: *module
          allow: [*cloud, *kube, *process, *text, *fixtures, *target, *simulator, *reports, *cluster, *session,
            *framework, *nodepool, *harness, *lab, *scenario,
            github.com/shakedown/shakedown/internal/setup,
            github.com/shakedown/shakedown/suites/]
  exclusions:
    presets: [comments]
    rules:
      # Closing what was only read cannot lose anything.
      - {linters: [errcheck], source: "defer .*\\.(Close|Remove)\\("}
      # Users still write the fields that kustomize has deprecated.
      - {linters: [staticcheck], path: render/kustomization.go, text: "SA1019: .\\.(CommonLabels|Vars) "}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/shakedown/shakedown]
