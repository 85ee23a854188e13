//! The console in headless Chromium, against the lab. `make test-console` runs these.

mod ca;
mod changes;
mod closing;
mod direct;
mod ends;
mod history;
mod keyboard;
mod keys;
mod mishaps;
mod notifications;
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
mod standby;
mod tags;
mod teams;
mod wide;
