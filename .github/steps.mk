# The steps of the workflows. Values come through the environment, so that the shell takes them as text.
export KARPENTER ?= v1.14.1
export KUBEVIRT ?= v1.8.0
export TARGET ?= sandbox
export AREAS ?= !soak && !scale
export GITHUB_STEP_SUMMARY ?= /dev/null
MATRIX := _artifacts/matrix

.PHONY: programs leg matrix signoff nightly-soak nightly-burst nightly-upgrade nightly-upgrade-kubevirt real-kube-ovn cluster-run cluster-sweep release-image

# Only a drill needs all programs. A spec that does not pass is for the sign-off to judge.
programs: build
	bin/shakedown run --karpenter "$$KARPENTER" --kubevirt "$$KUBEVIRT" --focus '^drill-taint-not-tolerated$$' --report-dir _artifacts/programs || [ $$? = 1 ]

leg: build
	bin/shakedown run --karpenter "$$KARPENTER" --kubevirt "$$KUBEVIRT" --target "$$TARGET" --label-filter "$$AREAS" $(ARGS) \
	  --report-dir "$(MATRIX)/$$KARPENTER/$$KUBEVIRT/$$TARGET-$$(printf %s "$$AREAS" | sed 's/!/not /g' | tr -cs a-z -)" || [ $$? = 1 ]

matrix:
	rm -rf $(MATRIX) _artifacts/signoff
	-$(MAKE) leg KARPENTER=v1.8.2 KUBEVIRT=v1.6.0
	-$(MAKE) leg KARPENTER=v1.8.2 KUBEVIRT=v1.8.0
	-$(MAKE) leg KARPENTER=v1.14.1 KUBEVIRT=v1.6.0
	-$(MAKE) leg KARPENTER=v1.14.1 KUBEVIRT=v1.8.0
	$(MAKE) signoff

signoff: build
	bin/shakedown signoff --policy ".github/signoff-$$TARGET.yaml" $(MATRIX); code=$$?; cat _artifacts/signoff/signoff.md >>"$$GITHUB_STEP_SUMMARY"; exit $$code

nightly-soak: build
	bin/shakedown run --label-filter soak --cycles 500 --report-dir _artifacts/nightly-soak

nightly-burst: build
	bin/shakedown run --label-filter scale --focus '^burst$$' --nodes 1500 --pods 18000 --report-dir _artifacts/nightly-burst

nightly-upgrade: build
	bin/shakedown run --upgrade-from v1.8.2 --karpenter v1.14.1 --report-dir _artifacts/nightly-upgrade

nightly-upgrade-kubevirt: build
	bin/shakedown run --upgrade-kubevirt-from v1.7.0 --kubevirt v1.8.0 --report-dir _artifacts/nightly-upgrade-kubevirt

real-kube-ovn: build
	hack/real-kube-ovn.sh

cluster-run: build
	bin/shakedown run --target cluster --context "$$CONTEXT" $${CONFIG:+--config "$$CONFIG"} --label-filter "$${FILTER:-smoke}" --report-dir _artifacts/cluster

cluster-sweep: build
	bin/shakedown sweep --context "$$CONTEXT" $${CONFIG:+--config "$$CONFIG"}

release-image:
	hack/release-image.sh '$(VERSION)'
