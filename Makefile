.DEFAULT_GOAL := help
.PHONY: help setup can-build build arm64 install uninstall dist run test test-short test-debug
.PHONY: test-lab test-arm64 lint lint-api api bench generate

# Tools are built once for each version, outside the checkout.
TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rdmacheck/tools
GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
ACTIONLINT := github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
APIDIFF := golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f
BUF := github.com/bufbuild/buf/cmd/buf@v1.75.0
PROTOC_GEN_GO := google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
PROTOC_GEN_GO_GRPC := google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
tool = $(TOOLS)/$(1)/$(firstword $(subst @, ,$(notdir $(1))))
EXAMPLES := $(dir $(wildcard examples/*/go.mod))
BIN := bin
FOR := run
PREFIX ?= /usr/local

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' Makefile

# Only setup, run and test install packages. The other targets say what they lack.
setup: ## Install what a run lacks, or FOR=build, test, test-debug, bench, arm64, test-arm64 or dist. RDMACHECK_INSTALL=no lists it
	@scripts/setup $(FOR)

can-build:
	@scripts/need build

build: can-build ## Build rdmacheck, its agent and the plugins into bin/
	scripts/build "$(BIN)" ./cmd/rdmacheck

arm64: ## Build the agent and the plugins for arm64 into bin/arm64/
	@scripts/need arm64
	scripts/cross arm64 scripts/build "$(BIN)/arm64"

# The shell gets the folders from the environment, so that any name will do.
install uninstall: export PREFIX := $(PREFIX)

# Under sudo there is often no Go, and what was built before is installed.
HAS_GO := $(shell command -v go)
REBUILD_ARM64 := $(and $(wildcard $(BIN)/arm64),$(shell command -v aarch64-linux-gnu-gcc),arm64)
install: $(if $(HAS_GO),build $(REBUILD_ARM64)) ## Install under PREFIX (/usr/local), with bin/arm64/ if it is there
	scripts/install "$$DESTDIR$${PREFIX:?}" "$(BIN)" $(if $(wildcard $(BIN)/arm64),"$(BIN)/arm64")

uninstall: ## Remove what was installed under PREFIX
	scripts/uninstall "$$DESTDIR$${PREFIX:?}"

dist: ## Write tarballs for amd64 and arm64, and a .deb, to dist/
	@scripts/need dist
	scripts/dist dist

UNDISRUPTED := srq,srqpool,dca,credit,ctxmem,send,memory,cq,qp,limits,cm,kernel,storage
# The passes under the faults would take an hour on 2 cores, so the default is the clean one, as two parts side by side.
run: ## Run the specs clean on the three real drivers and their models; or all passes of what ARGS choose
	@scripts/setup run
	@$(MAKE) --no-print-directory build
ifdef ARGS
	bin/rdmacheck run --target model,vm $(ARGS)
else
	@mkdir -p out
	@echo "The second half of the specs runs beside the first, into out/part-2.log."
	clean="bin/rdmacheck run --target model,vm --fault none --seed $$(date +%s) --suite $(UNDISRUPTED)"; \
	$$clean --shard 2/2 --out out/part-2 >out/part-2.log 2>&1 & \
	$$clean --shard 1/2 --out out/part-1; wait $$!; \
	bin/rdmacheck report merge --out out/clean out/part-1 out/part-2; status=$$?; \
	echo "Left out: the passes under memory-pressure and qp-churn, the disruptions, and the devices' variants."; \
	echo "make run ARGS='--suite send' runs all passes of one suite."; \
	exit $$status
endif

# Run in its folder, the end-to-end package prints its table of defects. It runs TestSpecs too, through ginkgo.
test: ## Run the tests that need no kernel build, those that boot guests too
	@scripts/setup test
	go test -count=1 -skip '^TestSpecs$$' $$(go list ./... | grep -v '/tools/e2e$$')
	go test -C internal/tools/e2e -timeout 40m

test-short: can-build ## Run the unit tests, which need no guest and no browser
	go test -short ./...

test-debug: ## Run the tests that need a debug kernel, and build it if need be
	@scripts/need test-debug
	go test -count=1 -timeout 3h -v -tags debugkernel -run '^TestDebug' ./internal/tools/e2e

test-lab: ## Run the whole SRQ suites over ssh between two guests, and on the host target in one
	@scripts/need test
	go test -count=1 -timeout 1h -v -tags lab -run '^TestLab' ./internal/tools/e2e

test-arm64: ## Run every spec on the models of the arm64 plugins, under qemu-user; ARGS chooses
	@scripts/need test-arm64
	@$(MAKE) --no-print-directory build arm64
	scripts/run-arm64 "$(BIN)" --out out/arm64 $(ARGS)

LINT_TOOLS := $(call tool,$(GOLANGCI_LINT)) $(call tool,$(ACTIONLINT))
lint: can-build lint-api $(LINT_TOOLS) ## Type-check and lint all code, tests and workflows too
	go build ./...
	CGO_ENABLED=0 go build ./...
	go vet -tags debugkernel,lab ./...
	$(call tool,$(GOLANGCI_LINT)) run
	$(foreach dir,$(EXAMPLES),(cd $(dir) && go vet ./... && $(call tool,$(GOLANGCI_LINT)) run) &&) true
	$(call tool,$(ACTIONLINT))

API_TOOLS := $(call tool,$(APIDIFF)) $(call tool,$(BUF))
lint-api: can-build $(API_TOOLS) ## Lint the .proto files, and compare them and the Go API with the last release
	$(call tool,$(BUF)) lint
	scripts/api check $(API_TOOLS)

# What is stored already is checked first, so that no promise is dropped unseen.
api: can-build $(API_TOOLS) $(if $(wildcard api/*),lint-api) ## At a release: store what it promises in api/
	mkdir -p api
	go test -count=1 -run '^TestTheCommandLineKeepsItsPromises$$' ./internal/tools/e2e -promise
	scripts/api store $(API_TOOLS)

bench: ## Measure speed and memory beside their baselines; ARGS chooses parts
	@scripts/need bench
	@$(MAKE) --no-print-directory build
	go run ./internal/tools/bench bin $(ARGS)

PROTO_TOOLS := $(call tool,$(BUF)) $(call tool,$(PROTOC_GEN_GO)) $(call tool,$(PROTOC_GEN_GO_GRPC))
generate: can-build $(PROTO_TOOLS) ## Rewrite the protobuf code and docs/rules.md
	PATH="$(TOOLS)/$(PROTOC_GEN_GO):$(TOOLS)/$(PROTOC_GEN_GO_GRPC):$$PATH" $(call tool,$(BUF)) generate
	go run ./cmd/rdmacheck list rules --markdown > docs/rules.md

$(TOOLS)/%:
	GOBIN=$(@D) go install $(*D)
