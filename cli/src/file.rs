//! A file that the user names, and its faults in the form that editors jump to.

use std::io::Read;
use std::path::Path;

use smm_client::terminal::{Failure, count};
use smm_model::text::without_bom;
use smm_policy::Policy;
use smm_policy::yaml::Fault;

/// A saved plan holds a file and all its steps.
const MAX_BYTES: u64 = 64 << 20;
const FAILURES_SHOWN: usize = 20;

pub struct File {
    pub name: String,
    pub text: String,
}

impl File {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let mut bytes = Vec::new();
        let mut take = |from: &mut dyn Read| from.take(MAX_BYTES + 1).read_to_end(&mut bytes);
        let (name, read) = match path == "-" {
            true => ("standard input".into(), take(&mut std::io::stdin())),
            false => (
                path.display().to_string(),
                std::fs::File::open(path).and_then(|mut it| take(&mut it)),
            ),
        };
        match read.map_err(|cause| Failure::new(format!("cannot read {name}: {cause}")))? as u64 {
            ..=MAX_BYTES => {}
            _ => return Err(Failure::new(format!("{name} is over {} MiB", MAX_BYTES >> 20))),
        }
        match String::from_utf8(bytes) {
            Ok(text) => Ok(Self { name, text: without_bom(&text).into() }),
            Err(_) => Err(Failure::new(format!("{name} is not UTF-8")).hint("save it as UTF-8")),
        }
    }

    /// Fails unless its tests pass.
    pub fn policy(&self) -> Result<Policy, Failure> {
        let policy = Policy::read(&self.text).map_err(|fault| Failure::new(self.locate(&fault)))?;
        let failed = policy.failed_tests(None);
        if failed.is_empty() {
            return Ok(policy);
        }
        let failure = Failure::new(format!(
            "{} of {} failed",
            failed.len(),
            count(policy.count_tests(), "test")
        ));
        Err(failed.iter().take(FAILURES_SHOWN).fold(failure, |all, one| all.hint(self.locate(one))))
    }

    pub fn locate(&self, Fault { place, message }: &Fault) -> String {
        format!("{}:{}:{}: {message}", self.name, place.line, place.column)
    }
}
