.PHONY: bench bench-kernel browser chaos fuzz acceptance image packages install released build demo demo-shell docs test test-arm64 test-automation test-beds test-console test-from-source test-kernel test-manual test-old-nft test-packages test-postgres test-power test-standby test-upgrade lint bed-packages lab-packages postgresql tools

# cargo builds as the calling user; the runner takes root for the lab's programs alone.
CARGO_LAB = cargo --config 'target."cfg(unix)".runner = ["$(CURDIR)/scripts/cargo-runner"]'
TARGET = $(or $(CARGO_TARGET_DIR),target)
EXPORTER = target/unpacked/prometheus-node-exporter/usr/bin/prometheus-node-exporter
NEBULA = target/unpacked/nebula/usr/bin/nebula
PROMTOOL = target/unpacked/prometheus/usr/bin/promtool
POSTGRESQL = target/unpacked/postgresql
NODE_MODULES = console/node_modules/.package-lock.json
OIDC_PROVIDER = tests/oidc-provider/node_modules/.package-lock.json
LAB_PACKAGES = age gcc libc6-dev curl faketime iproute2 iptables nftables openssl sudo tinyproxy-bin ufw wireguard-go wireguard-tools

# The lab's tests mostly wait, so more of them than cores can run at once.
export RUST_TEST_THREADS ?= 5

build: lab-packages
	cargo build --workspace --locked

demo: build
	@$(CARGO_LAB) run --quiet --locked --bin smm-demo

demo-shell: build
	@$(CARGO_LAB) run --quiet --locked --bin smm-demo -- --shell

test: lab-packages $(POSTGRESQL) $(PROMTOOL) $(OIDC_PROVIDER)
	cargo build --workspace --locked --all-targets
	SMM_NODE="$$(command -v node)" $(CARGO_LAB) test --workspace --locked --no-fail-fast

docs:
	@scripts/install-packages gcc libc6-dev
	cargo build --workspace --locked --bin smm-reference
	$(TARGET)/debug/smm-reference

%/node_modules/.package-lock.json: %/package-lock.json
	@command -v npm >/dev/null || scripts/install-packages nodejs npm
	@node -e 'process.exit(+(parseInt(process.versions.node) < 20))' 2>/dev/null || \
		{ echo "error: the linters and the tests need Node.js 20 or later" >&2; exit 1; }
	cd $* && npm ci --ignore-scripts

# SMM_CHROMIUM names another browser. SMM_SCREENSHOTS names a folder for a picture of every page.
test-console: lab-packages browser $(POSTGRESQL)
	cargo build --workspace --locked --bins
	$(WITH_BROWSER) RUST_TEST_THREADS=3 $(CARGO_LAB) test --workspace --locked --test browser -- $(TESTS)

WITH_BROWSER = SMM_NODE="$$(command -v node)" SMM_CHROMIUM="$${SMM_CHROMIUM:-$$(command -v chromium-headless-shell)}"

browser: $(NODE_MODULES)
	@[ -n "$${SMM_CHROMIUM-}" ] || scripts/install-packages chromium-headless-shell fonts-dejavu-core

# The VM's programs are copies of this machine's, so it needs the lab's packages too.
test-kernel: lab-packages
	cargo build --workspace --locked --all-targets
	cargo --config 'target."cfg(unix)".runner = ["$(CURDIR)/tests/vm/run"]' \
		test --workspace --locked --test lab -- $(TESTS)

# Debian 11's nft 0.9.8, which is older than that of any system that smm supports.
OLD_NFT = target/old-nft
OLD_NFT_TESTS = helper:: helper_faults:: drift:: deadlines:: off_switch:: netlink:: fleets::wide:: user_namespace:: direct_hub::
OLD_NFT_BRIEF = drift::damage deadlines::extending off_switch::finality::a_disable_is_final helper::links_are_connected \
	fleets::wide::a_ranges_bytes fleets::wide::root_cuts fleets::wide::a_range_and_its_hole direct_hub::unknown_connections::an_unknown

$(OLD_NFT):
	scripts/fetch-old-nft $@

test-old-nft: lab-packages $(OLD_NFT)
	cargo build --workspace --locked --all-targets
	SMM_NFT_DIR="$(CURDIR)/$(OLD_NFT)" $(CARGO_LAB) test --workspace --locked --test lab -- \
		the_lab_runs_the_nft_that_is_asked_for $(or $(TESTS),$(if $(BRIEF),$(OLD_NFT_BRIEF),$(OLD_NFT_TESTS)))

# Lab tests whose hubs have their database in PostgreSQL.
POSTGRES_TESTS = access::no_lease_closes api::operators::an_operator_logs_in direct_permits::adding_a_link_again \
	fleets::keys::off_switches::a_revoked_key_admits fleets::tags::a_jobs_link history::access_names::a_renamed_node_is_found \
	logins::sso::roles::a_cascade_follows notifications::targets::a_request_is_shown orders::crashes::an_apply_and \
	preview::the_off_switchs teams::scopes::without_the_right_read undo::a_link_that_two

test-postgres: lab-packages $(POSTGRESQL) $(OIDC_PROVIDER)
	cargo build --workspace --locked --all-targets
	SMM_LAB_STORE=postgres SMM_NODE="$$(command -v node)" $(CARGO_LAB) test --workspace --locked --test lab -- \
		$(or $(TESTS),$(POSTGRES_TESTS))

# CUTS is how often the power fails. SEED repeats the changes of a run.
test-power: lab-packages
	@scripts/install-packages e2fsprogs
	cargo build --workspace --locked --all-targets
	tests/vm/cut-power $(TARGET)/debug "$(CUTS)" "$(SEED)"

# The last release. Its programs are built once, and kept.
RELEASED = target/released/d6b33031206d3ba2530222012643003af19c5be3

$(RELEASED):
	@scripts/install-packages git
	scripts/build-released $(@F) $@

released: $(RELEASED)

test-upgrade: lab-packages $(POSTGRESQL)
	cargo build --workspace --locked --all-targets
	@$(MAKE) --no-print-directory $(RELEASED)
	SMM_BIN_DIR="$(CURDIR)/$(RELEASED)" $(CARGO_LAB) test --workspace --locked --test upgrade -- $(TESTS)

fuzz:
	@scripts/install-packages g++ libc6-dev
	tests/fuzz/run $(TARGETS)

# ROWS="pass flush" picks rows. BRIEF=1 runs them at a tiny size on the debug build.
BENCH_PROFILE = $(if $(BRIEF),dev,release)

bench: lab-packages browser $(POSTGRESQL) $(EXPORTER) $(NEBULA)
	scripts/build-programs $(BENCH_PROFILE)
	cargo build --workspace --locked --profile $(BENCH_PROFILE) --bin smm-bench
	@$(WITH_BROWSER) scripts/cargo-runner $(TARGET)/$(BENCH_PROFILE:dev=debug)/smm-bench \
		$(if $(BRIEF),--brief) --exporter "$(CURDIR)/$(EXPORTER)" --nebula "$(CURDIR)/$(NEBULA)" $(ROWS)

bench-kernel: lab-packages
	scripts/build-programs release
	cargo build --workspace --locked --release --bin smm-bench
	tests/vm/bench $(TARGET)/release

# Unpacked only: their packages bring services that listen on every address.
$(EXPORTER) $(NEBULA) $(PROMTOOL): PACKAGE = $(word 3,$(subst /, ,$@))
$(EXPORTER) $(NEBULA) $(PROMTOOL):
	apt-cache show $(PACKAGE) >/dev/null 2>&1 || scripts/as-root "fetching the package lists" apt-get update -q
	mkdir -p target/unpacked/$(PACKAGE)
	cd target/unpacked/$(PACKAGE) && apt-get download -q -o APT::Sandbox::User="$$(id -un)" $(PACKAGE) && \
		dpkg -x $(PACKAGE)_*.deb . && rm $(PACKAGE)_*.deb

$(POSTGRESQL):
	scripts/unpack-postgresql $@

postgresql: $(POSTGRESQL)

lint: $(NODE_MODULES) $(OIDC_PROVIDER)
	@scripts/install-packages gcc libc6-dev shellcheck
	cargo fmt --all --check
	cargo clippy --workspace --locked --all-targets -- -D warnings
	cargo clippy --workspace --locked --test browser --test upgrade -- -D warnings
	scripts/check-shell
	deny=$$(scripts/find-program cargo-deny 0.19.0) && "$$deny" --locked check --deny warnings bans licenses sources
	scripts/check-automation
	cargo build --workspace --locked --bin smm-control
	cd console && npm run --silent lint
	console/node_modules/.bin/prettier --check packaging/container/*.yaml
	cd tests/oidc-provider && npm run --silent lint

# PROFILE=dev packs or installs the debug programs.
PROFILE = release
PACKAGES = target/packages
NATIVE = $(subst x86_64,amd64,$(subst aarch64,arm64,$(shell uname -m)))
ARCHES = $(NATIVE)
PUBLISHING_PACKAGES = apt-utils createrepo-c gpg gpg-agent
PARTS = hub agent
PREFIX = /usr/local

# ARCHES="amd64 arm64" packs both. With SIGNING_KEY, it writes signed repositories too.
packages:
	@scripts/install-packages gcc libc6-dev dpkg-dev rpm $(if $(SIGNING_KEY),$(PUBLISHING_PACKAGES))
	cargo build --workspace --locked --bin smm-manuals
	packaging/build "$(PACKAGES)" $(PROFILE) "$(TARGET)/debug/smm-manuals" $(ARCHES)
	$(if $(SIGNING_KEY),packaging/publish "$(PACKAGES)" "$$SIGNING_KEY")

install: PROGRAMS = $(TARGET)/$(PROFILE:dev=debug)
install:
	@scripts/install-packages gcc libc6-dev
	scripts/build-programs $(PROFILE)
	cargo build --workspace --locked --profile $(PROFILE) --bin smm-manuals
	rm -rf "$(TARGET)/gathered"
	packaging/gather "$(PROGRAMS)" "$(PROGRAMS)/smm-manuals" "$(TARGET)/gathered"
	$(if $(DESTDIR),,@scripts/as-root "installing smm under $(PREFIX)") \
		env DESTDIR="$(DESTDIR)" PREFIX="$(PREFIX)" "$(TARGET)/gathered/install" $(PARTS)

# IMAGE names it, BASE is the image of Debian that it starts from, and ENGINE is podman, buildah or docker.
image:
	@scripts/install-packages gcc libc6-dev
	programs=$$(packaging/compile $(NATIVE) $(PROFILE)) && packaging/container/build "$$programs"

# RELEASE=trixie boots Debian 13. The default is this machine's release.
IN_A_BED = @scripts/as-root "booting hosts in throwaway namespaces" env

acceptance: packages bed-packages
	$(IN_A_BED) RELEASE=$(RELEASE) acceptance/bed.sh acceptance/run.sh $(CHECKS)

acceptance-on-%: packages bed-packages
	$(IN_A_BED) RELEASE=$* acceptance/bed.sh acceptance/run.sh $(CHECKS)

test-manual: packages bed-packages
	$(IN_A_BED) acceptance/bed.sh acceptance/first-half-hour.sh

test-packages: packages bed-packages
	$(IN_A_BED) acceptance/bed.sh acceptance/installs/packages.sh

test-standby: packages bed-packages lab-packages $(POSTGRESQL)
	$(IN_A_BED) acceptance/bed.sh acceptance/standby.sh

test-automation: packages bed-packages $(PROMTOOL) $(OIDC_PROVIDER)
	@scripts/as-root "downloading cloud-init for the hosts" acceptance/automation/fetch-cloud-init
	$(IN_A_BED) SMM_NODE="$$(command -v node)" acceptance/bed.sh acceptance/automation/run.sh $(CHECKS)

# Beds mostly wait, so these run side by side, the longest first.
test-beds: bed-packages lab-packages $(POSTGRESQL) $(PROMTOOL) $(OIDC_PROVIDER)
	@$(MAKE) --no-print-directory packages
	@$(MAKE) --no-print-directory --jobs=3 --output-sync --keep-going --assume-old=packages \
		acceptance-on-trixie acceptance test-automation test-standby test-manual test-packages

# These two compile too much for CI. Run them before a release.
test-arm64: ARCHES = amd64 arm64
test-arm64: packages bed-packages
	@scripts/install-packages cpio kmod socat
	@scripts/as-root "unpacking an arm64 system" acceptance/installs/fetch-arm64 "$(CURDIR)/target/arm64"
	$(IN_A_BED) acceptance/bed.sh acceptance/installs/arm64.sh "$(CURDIR)/target/arm64"

test-from-source: bed-packages
	cargo vendor --quiet --locked target/from-source/crates
	$(IN_A_BED) BED_ALSO=make,gcc,libc6-dev acceptance/bed.sh acceptance/installs/from-source.sh "$$(rustc --print sysroot)"

BED_PACKAGES = ansible-core curl dpkg-dev git iproute2 jq lintian mmdebstrap openssh-client procps systemd-container $(PUBLISHING_PACKAGES)

bed-packages:
	@scripts/install-packages $(BED_PACKAGES)

# Each target fetches what it lacks. This does so for all of CI ahead of time, and compiles nothing.
tools:
	@scripts/install-packages $(LAB_PACKAGES) $(BED_PACKAGES) ansible-lint rpm shellcheck
	@$(MAKE) --no-print-directory browser $(OIDC_PROVIDER) $(POSTGRESQL) $(PROMTOOL) $(EXPORTER) $(NEBULA) $(OLD_NFT)
	tests/vm/fetch "$(CURDIR)/target/vm"
	$(IN_A_BED) acceptance/bed/root.sh
	$(IN_A_BED) RELEASE=trixie acceptance/bed/root.sh

chaos: lab-packages $(POSTGRESQL) $(OIDC_PROVIDER)
	scripts/build-programs $(BENCH_PROFILE)
	cargo build --workspace --locked --profile $(BENCH_PROFILE) --bin smm-chaos
	@SMM_NODE="$$(command -v node)" scripts/cargo-runner $(TARGET)/$(BENCH_PROFILE:dev=debug)/smm-chaos \
		$(if $(BRIEF),--brief) $(SEED:%=--seed %) $(FAULTS:%=--faults %) $(LABS:%=--labs %) $(HUBS:%=--hubs %) $(ONLY:%=--only %)

lab-packages:
	@scripts/install-packages $(LAB_PACKAGES)
