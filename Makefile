.PHONY: build demo demo-shell test lint lab-packages

# cargo builds as the calling user; the runner takes root for the lab's programs alone.
CARGO_LAB = cargo --config 'target."cfg(unix)".runner = ["$(CURDIR)/scripts/cargo-runner"]'
LAB_PACKAGES = gcc libc6-dev curl faketime iproute2 nftables openssl sudo wireguard-go wireguard-tools

# The lab's tests mostly wait, so more of them than cores can run at once.
export RUST_TEST_THREADS ?= 4

build: lab-packages
	cargo build --workspace --locked

demo: build
	@$(CARGO_LAB) run --quiet --locked --bin smm-demo

demo-shell: build
	@$(CARGO_LAB) run --quiet --locked --bin smm-demo -- --shell

test: lab-packages
	cargo build --workspace --locked --all-targets
	$(CARGO_LAB) test --workspace --locked --no-fail-fast

lint:
	@scripts/install-packages gcc libc6-dev shellcheck
	cargo fmt --all --check
	cargo clippy --workspace --locked --all-targets -- -D warnings
	scripts/check-shell

lab-packages:
	@scripts/install-packages $(LAB_PACKAGES)
