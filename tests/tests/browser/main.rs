//! The console in headless Chromium, against the lab. `make test-console` runs these.

mod changes;
mod closing;
mod ends;
mod keyboard;
mod keys;
mod mishaps;
mod operators;
mod packets;
mod pages;
mod permits;
mod place;
mod resources;
mod scale;
mod search;
mod sso;
mod staleness;
mod tab;
mod tags;
mod wide;
