//! What the hub was asked and what it acknowledged, kept where a power cut cannot reach it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};

/// Short sentences that are true of the hub, such as `blocked b`.
pub type Facts = BTreeSet<String>;

const ACKNOWLEDGED: &str = "acknowledged";

/// A command, and what it does to the facts.
#[derive(Clone, Default)]
pub struct Change {
    pub command: String,
    pub adds: Facts,
    pub removes: Facts,
}

/// A boot as its journal tells it.
#[derive(Default)]
pub struct History {
    pub acknowledged: Facts,
    /// It may have happened or not, but not in part.
    pub under_way: Option<Change>,
}

impl Change {
    pub fn applied_to(&self, facts: &Facts) -> Facts {
        &(facts - &self.removes) | &self.adds
    }

    /// Notes the change, has `make` make it, and then notes that it was acknowledged.
    pub fn record(&self, journal: &Path, make: impl FnOnce() -> Result<()>) -> Result<()> {
        append(journal, &serde_json::to_string(&(&self.command, &self.adds, &self.removes))?)?;
        make()?;
        append(journal, ACKNOWLEDGED)
    }
}

impl History {
    pub fn read(journal: &Path) -> Result<Self> {
        let (text, mut history) = (fs::read_to_string(journal)?, Self::default());
        // The cut may have torn the last line.
        for line in text.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
            match history.under_way.take() {
                None => {
                    let (command, adds, removes) = serde_json::from_str(line)?;
                    history.under_way = Some(Change { command, adds, removes });
                }
                Some(change) if line.trim() == ACKNOWLEDGED => {
                    history.acknowledged = change.applied_to(&history.acknowledged)
                }
                Some(_) => bail!("the journal is damaged at {line:?}"),
            }
        }
        Ok(history)
    }

    /// Fails unless the hub may have come back with these facts. Tells how the last change went.
    pub fn judge(&self, found: &Facts) -> Result<String> {
        let (acknowledged, change) = (&self.acknowledged, self.under_way.as_ref());
        match change {
            None if found == acknowledged => Ok("no change was under way".into()),
            Some(change) if found == acknowledged => {
                Ok(format!("`{}` had not happened", change.command))
            }
            Some(change) if *found == change.applied_to(acknowledged) => {
                Ok(format!("`{}` had happened", change.command))
            }
            _ => bail!(
                "the hub has lost {:?} and gained {:?}; under way was {:?}",
                acknowledged - found,
                found - acknowledged,
                change.map(|change| &change.command)
            ),
        }
    }
}

/// Closing a serial port waits until all has been sent.
fn append(journal: &Path, line: &str) -> Result<()> {
    Ok(File::options().append(true).open(journal)?.write_all(format!("{line}\n").as_bytes())?)
}
