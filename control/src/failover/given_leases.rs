//! Keeps a standby's file `leases` true of the direct Links that the active hub gives out.
//!
//! Root's commands there say from it how long those can outlast a cut, and after a takeover the
//! ledger starts from it, as it does after a restart.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use smm_daemon::{barriers, copies, reserved_file};
use smm_model::Time;
use smm_model::copies::Copies;
use smm_model::direct::LeaseFile;
use smm_model::mesh::files;

const FILE_MODE: u32 = 0o660;
/// An end is stored so much later, so that it need not be written anew for each greeting.
const SLACK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GivenLeases {
    seconds: u64,
    /// Until the last lease ends that `seconds` does not account for. Two hubs' clocks may differ.
    earlier_left: Duration,
    /// The nodes have been told to cut for all that root has lifted.
    has_followed: bool,
}

impl GivenLeases {
    /// Read it after the liftings that go with it.
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let lifted = barriers::lifted(folder)?.count;
        let file: LeaseFile = reserved_file::read(&folder.join(files::LEASES))?;
        Ok(Self {
            seconds: file.seconds,
            earlier_left: file.earlier_end.map(|end| end.since(Time::now())).unwrap_or_default(),
            has_followed: file.followed >= lifted || file.seconds == 0,
        })
    }

    /// `theirs` is what the same greeting said of root.
    pub(super) fn write(self, folder: &Path, theirs: &Copies) -> Result<()> {
        let path = folder.join(files::LEASES);
        let found = reserved_file::read::<LeaseFile>(&path).ok();
        let (lifted, own) = (barriers::lifted(folder)?.count, copies::read(folder)?);
        let is_level = self.has_followed && own.liftings.iter().all(|it| theirs.is_lifted(&it.id));
        let mut file = LeaseFile { seconds: self.seconds, ..found.clone().unwrap_or_default() };
        file.keys.clear();
        file.followed = if is_level { lifted } else { file.followed };
        let end = Some(Time::now() + self.earlier_left).filter(|_| !self.earlier_left.is_zero());
        if end > file.earlier_end {
            file.earlier_end = end.map(|end| end + SLACK);
        }
        if found.as_ref() == Some(&file) {
            return Ok(());
        }
        reserved_file::write(&path, &file, FILE_MODE)
    }
}
