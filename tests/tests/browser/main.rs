//! The console in headless Chromium, against the lab. `make test-console` runs these.

mod changes;
mod mishaps;
mod packets;
mod pages;
mod permits;
mod scale;
mod tab;
