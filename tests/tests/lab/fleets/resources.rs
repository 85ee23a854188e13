//! Resources: machines that run nothing of ours, reached through a node beside them.

mod cuts;
mod fence;
mod guide;
mod names;
mod scene;
mod serving;
mod wide_links;
