//! Who may call: the CA, codes, callers and their rights, and the console's sessions.

pub mod access;
pub mod authority;
pub mod ca_file;
pub mod caller;
pub mod clones;
pub mod codes;
pub mod expiry;
pub mod issuers;
pub mod job_tokens;
pub mod local_users;
pub mod origins;
pub mod remembered;
pub mod sessions;
pub mod sso;
pub mod standing;
