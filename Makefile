VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
IMAGE ?= shakedown:local
PREFIX ?= $(HOME)/.local
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
LDFLAGS = -s -w -X main.version=$(VERSION)
LINT_VERSION := 2.12.2
LINT := bin/tools/golangci-lint-$(LINT_VERSION)/bin/golangci-lint
ACTIONLINT_VERSION := v1.7.12
ACTIONLINT := bin/tools/$(ACTIONLINT_VERSION)/actionlint

# The sandbox's programs are built like this too, so the packages that they share with shakedown compile once.
export CGO_ENABLED = 0
export GOFLAGS := $(sort $(shell go env GOFLAGS) -trimpath -gcflags=all=-dwarf=false)

# A lazier collector makes the compiler and the linter faster. It is kept from shakedown itself.
GO := env GOGC=1000 GOMEMLIMIT=3GiB go
# Beside the tests, the linters take only the CPU that those leave while they wait.
SPARE := nice -n 19

# `make lint` vets the code. Tests inherit the collector, and many run at once, so theirs is less lazy.
TEST := GOGC=400 go test -vet=off
# -race compiles every dependency again. The large APIs take less time if they are not optimized.
# EC2's must be: its schemas would crash the compiler.
RACE_FLAGS := -race -gcflags=all=-dwarf=false $(foreach tree,k8s.io kubevirt.io,'-gcflags=$(tree)/...=-dwarf=false -N -l')

PACKAGES = $(shell go list ./... | grep -v /test/)

.PHONY: build install release image run test test-unit test-e2e test-differential test-browser test-alerts test-quiet test-cluster lint docs footprints sizing stalls bench differential incidents attribution mutation fuzz clean

build:
	$(GO) build -ldflags '$(LDFLAGS)' -o bin/shakedown ./cmd/shakedown

install: build
	hack/install.sh bin/shakedown '$(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))'

release:
	LDFLAGS='$(LDFLAGS)' hack/release.sh '$(VERSION)' $(PLATFORMS)

image:
	GOOS=linux $(GO) build -ldflags '$(LDFLAGS)' -o bin/linux/shakedown ./cmd/shakedown
	docker build -t $(IMAGE) .

run: build
	bin/shakedown run $(ARGS)

# Also under --jobs, the sandboxes wait for the compiler: the real controllers' timeouts do not allow for it.
test: test-unit
	$(MAKE) test-e2e test-differential

# The causes start no goroutine, and their examples take minutes under -race.
test-unit:
	$(if $(RACE),CGO_ENABLED=1) $(TEST) -timeout=30m -cover $(if $(RACE),$(RACE_FLAGS)) $(filter-out %/analysis/cause,$(PACKAGES))
	$(TEST) -cover ./internal/analysis/cause

test-e2e: build
	$(TEST) -count=1 -timeout=60m -parallel=4 ./test/e2e $(if $(ALERTS),-alerts) $(if $(UPGRADE_FROM),-upgrade-from=$(UPGRADE_FROM))

test-differential:
	$(TEST) -count=1 -timeout=60m ./test/differential

test-browser:
	$(TEST) -count=1 ./test/browser

# It needs Debian, with qemu-system-x86, ovmf, grub-common and mtools.
.PHONY: test-boot
test-boot:
	hack/boot-disks.sh bin/tools/boot
	$(TEST) -count=1 -timeout=30m -v ./test/boot -disks='$(CURDIR)/bin/tools/boot'

# These two need Prometheus, promtool and Alertmanager. `make test ALERTS=1` runs the first beside the other tests.
test-alerts: build
	$(TEST) -count=1 -timeout=20m -v -run 'Alert' ./test/e2e -alerts

test-quiet: build
	$(TEST) -count=1 -timeout=90m -v -run 'HealthySoak' ./test/e2e -alerts -quiet-cycles=100

test-cluster: build
	$(TEST) -count=1 -timeout=180m -parallel=6 -v -run 'SomebodysCluster|Sweep' ./test/e2e -every-spec -kills=20

# The linter's cache holds absolute paths. Shared between checkouts, it points at files that may be gone.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/tools/lint-cache
lint: $(LINT) $(ACTIONLINT)
	$(SPARE) $(GO) build ./...
	$(SPARE) $(GO) vet ./...
	GOGC=400 GOMEMLIMIT=5GiB $(SPARE) $(LINT) run
	$(ACTIONLINT)

# conda-forge's build saves two minutes.
$(LINT):
	command -v micromamba && micromamba create -qy -p $(abspath $(@D)/..) -c conda-forge golangci-lint=$(LINT_VERSION) || \
	  GOBIN=$(CURDIR)/$(@D) $(SPARE) $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)

$(ACTIONLINT):
	GOBIN=$(CURDIR)/$(@D) $(SPARE) $(GO) install github.com/rhysd/actionlint/cmd/actionlint@$(ACTIONLINT_VERSION)

docs: build
	go generate ./internal/analysis/cause
	go run ./hack/policies
	bin/shakedown manual docs

footprints: build
	bin/shakedown run --report-dir _artifacts/footprints/default
	bin/shakedown run --report-dir _artifacts/footprints/long --label-filter 'soak || scale' --steps 40
	go run ./hack/footprints _artifacts/footprints/*

sizing: build
	go run ./hack/sizing

stalls: build
	go run ./hack/stalls

bench: build
	go test -run '^$$' -bench '$(or $(BENCH),.)' -benchtime=1x -timeout=120m ./test/e2e

differential:
	GOGC=400 go tool ginkgo run -p --timeout=3h ./test/differential -- -stalls=0 -configurations=300 -seed=$(or $(SEED),1) -kubevirt="$$KUBEVIRT"

incidents: build
	$(TEST) -count=1 -timeout=3h -run BundleOfEveryDrill ./test/e2e -incidents='$(or $(value SPECS),.)'

attribution:
	GOGC=400 go tool ginkgo run -p --timeout=3h ./test/differential -- -configurations=0 -stalls=300 -thorough -seed=$(or $(SEED),1) -misses='$(CURDIR)/_artifacts/attribution'

mutation:
	$(TEST) -count=1 -timeout=3h -v ./test/mutation -specs='$(or $(value SPECS),.)' -reports='$(CURDIR)/_artifacts/mutation'

fuzz:
	hack/fuzz.sh $(FUZZTIME)

clean:
	rm -rf bin dist _artifacts suites/_artifacts

include .github/steps.mk
