# Each target installs what it needs beyond Go and make, through scripts/deps.

PREFIX ?= /usr/local
VERSION ?= $(shell scripts/version)
ARCHS ?= amd64 arm64

tools := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/agentuser-tests
sudo := $(if $(DESTDIR)$(filter 0,$(shell id -u)),,sudo)
prefix := $(DESTDIR)$(PREFIX)
sources := go.mod go.sum $(shell find accounts acl bwrap cmd internal sshgate -type f -not -name '*_test.go' -not -path '*/testdata/*')
go_build = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
nfpm := $(tools)/nfpm/nfpm package --config packaging/nfpm.yaml --target dist
end_to_end := go test -count=1 ./tests

.PHONY: build install uninstall quickstart test test-agents test-packages test-vm stress bench lint dist clean help
.DELETE_ON_ERROR:

build: bin/agentuser bin/share ## build the static binary, its manual and its completions

bin/agentuser: $(sources)
	$(go_build) -o $@ ./cmd/agentuser

bin/share: $(sources)
	rm -rf $@
	CGO_ENABLED=0 go run -trimpath -tags manual ./cmd/agentuser $@

install: build ## install under PREFIX and start the service; with DESTDIR, only copy
	$(if $(DESTDIR),,scripts/deps run)
	$(sudo) install -C -D -m 755 bin/agentuser $(prefix)/bin/agentuser
	cd bin && $(sudo) find share -type f -exec install -D -m 644 {} $(abspath $(prefix))/{} \;
	$(if $(DESTDIR),,$(sudo) $(prefix)/bin/agentuser setup)

uninstall: ## deprovision everything and remove what install copied; YES=1 does not ask
	$(if $(DESTDIR),,$(sudo) $(prefix)/bin/agentuser uninstall $(if $(YES),--yes))
	cd $(prefix) && $(sudo) rm -f bin/agentuser share/man/man1/agentuser.1 share/man/man1/agentuser-*.1 \
		share/bash-completion/completions/agentuser share/fish/vendor_completions.d/agentuser.fish share/zsh/site-functions/_agentuser

quickstart: install ## install, provision DIR=path or a sample project, and enter it
	@scripts/quickstart $(PREFIX)/bin/agentuser "$$DIR"

test: ## run the unit and end-to-end tests, on a throwaway workstation
	scripts/deps test
	go test -race -timeout 30m $$(go list ./... | grep -vx agentuser/tests)
	$(end_to_end) -timeout 45m
	@scripts/deps release # names the tests that were skipped for lack of it, which go test does not

test-agents: dist ## run real agents, from npm, against a mock model
	scripts/deps test agents
	$(end_to_end) -timeout 30m -tags agents,packages -run '^TestRealAgents' -v

test-packages: dist ## install, upgrade and remove, from the .deb, the .rpm and a clone
	scripts/deps test rpm
	$(end_to_end) -timeout 30m -tags packages -run '^TestPackage' -v

test-vm: ## boot Debian under qemu and try the .deb there; SUITE=trixie picks the release, ONLY=system a group
	scripts/deps vm
	tests/vm/run $(tools)/vm-$(or $(SUITE),bookworm)

stress: ## crowds, kills, a full disk, swapped links, junk input and fuzzing
	scripts/deps test
	$(end_to_end) -timeout 90m -tags stress -run '^TestStress|AtEachStep|FullDisk|TwentyProvisions' -v
	go test -count=10 -run '^TestSwappedLinks' ./acl
	scripts/fuzz 15s

bench: ## measure against the peers; ROWS='login|draft' picks groups
	scripts/deps test srt
	$(end_to_end) -timeout 90m -tags bench -run '^TestBench$$/^($(or $(ROWS),.*))$$' -v

# Cached findings name the path where they were made, and nolint comments are read from there. So each path has its own cache.
lint: ## go vet and golangci-lint, on tagged files too
	scripts/deps lint
	go vet -tags agents,bench,manual,packages,stress ./...
	GOLANGCI_LINT_CACHE='$(CURDIR)/bin/lint-cache$(CURDIR)' $(tools)/lint/golangci-lint run

dist: bin/share ## put static binaries, .deb and .rpm packages in dist/
	scripts/deps nfpm
	rm -rf dist
	set -e; for arch in $(ARCHS); do \
		GOARCH=$$arch $(go_build) -o dist/agentuser-linux-$$arch ./cmd/agentuser; \
		ARCH=$$arch VERSION=$(VERSION) $(nfpm) --packager deb; \
		ARCH=$$arch VERSION='$(subst -,~,$(VERSION))' $(nfpm) --packager rpm; \
	done
	cd dist && sha256sum agentuser* >SHA256SUMS

clean: ## remove what was built
	rm -rf bin dist

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-14s %s\n", $$1, $$2 }' Makefile
