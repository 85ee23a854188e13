//! The design's promises, proved with the real programs, a real kernel and packets.

mod access;
mod agent;
mod api;
mod backups;
mod console;
mod deadlines;
mod diagnostics;
mod disabling;
mod doctor;
mod drift;
mod durability;
mod emergency;
mod helper;
mod helper_faults;
mod isolation;
mod kernel_settings;
mod metrics;
mod model;
mod netlink;
mod nodes;
mod off_switch;
mod orders;
mod orphans;
mod passes;
mod policy_file;
mod throwaway;
