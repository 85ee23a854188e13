//! Who calls the hub: this machine's login, and the operators and automations that the hub knows.

mod cascade;
mod codes;
mod devices;
mod login;
mod logins;
mod profile;
mod rights;
mod sso;
mod sso_login;

pub use codes::{Expires, hand_over};
pub use devices::{Automation, Operator};
pub use login::{Login, logout, whoami};
pub use logins::Device;
pub use profile::{Profile, Session};
pub use sso::Command as Sso;
