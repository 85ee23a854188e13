//! `smm-agent`: joins a hub, keeps the tunnel to it, and reports the node's health.

pub mod cli;

mod access;
mod ci;
mod container;
mod daemon;
mod direct;
mod direct_reports;
mod doctor;
mod guard;
mod health;
mod hosts;
mod job;
mod join;
mod kernel;
mod local;
mod membership;
mod process_tree;
mod proxy;
mod readiness;
mod requests;
mod resources;
mod retry;
mod routes;
mod settings;
mod state;
mod status;
mod units;
mod wanted;
