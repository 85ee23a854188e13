//! The cuts that are in force and not yet in the database.
//!
//! The mesh folder's file is for the helper, and for control's next start. This list is what counts
//! while control runs, so a cut holds even where that file could not be written.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use smm_model::barrier::Cut;
use uuid::Uuid;

use crate::lock::lock;

#[derive(Default)]
pub struct Cuts(Mutex<Vec<(Cut, Stage)>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Its request is under way, and will store it.
    UnderWay,
    /// The database refused it. It is tried again each second, and ahead of any other change.
    Waiting { is_confirmed: bool },
}

impl Cuts {
    /// With those that an earlier run left.
    pub fn new(left: Vec<Cut>) -> Self {
        let waiting = left.into_iter().map(|cut| (cut, Stage::Waiting { is_confirmed: false }));
        Self(Mutex::new(waiting.collect()))
    }

    pub fn all(&self) -> Vec<(Cut, Stage)> {
        lock(&self.0).clone()
    }

    /// False if another command has its id.
    pub fn set(&self, cut: &Cut, stage: Stage) -> bool {
        let mut cuts = lock(&self.0);
        match cuts.iter_mut().find(|(other, _)| other.id == cut.id) {
            Some((other, _)) if other != cut => return false,
            // A request that is sent again must not hide it from the other hubs.
            Some((_, Stage::Waiting { .. })) if stage == Stage::UnderWay => {}
            Some((_, old)) => *old = stage,
            None => cuts.push((cut.clone(), stage)),
        }
        true
    }

    /// The kernel has been seen to hold a cut that waits.
    pub fn confirm(&self, id: Uuid) {
        for (_, stage) in lock(&self.0).iter_mut().filter(|(cut, _)| cut.id == id) {
            if let Stage::Waiting { is_confirmed } = stage {
                *is_confirmed = true;
            }
        }
    }

    /// Those that the database has refused, and whether each is confirmed.
    pub fn waiting(&self) -> Vec<(Cut, bool)> {
        let waiting = |(cut, stage): &(Cut, Stage)| match stage {
            Stage::Waiting { is_confirmed } => Some((cut.clone(), *is_confirmed)),
            Stage::UnderWay => None,
        };
        lock(&self.0).iter().filter_map(waiting).collect()
    }

    /// Blocks until the commands that are under way now have stored their cuts, or failed to. False if they took longer.
    pub fn wait_for_commands(&self, patience: Duration) -> bool {
        let under_way = || {
            let cuts = self.all().into_iter().filter(|(_, stage)| *stage == Stage::UnderWay);
            Vec::from_iter(cuts.map(|(cut, _)| cut.id))
        };
        let (awaited, began) = (under_way(), Instant::now());
        while under_way().iter().any(|id| awaited.contains(id)) {
            if began.elapsed() >= patience {
                return false;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        true
    }

    /// True if it stood.
    pub fn remove(&self, id: Uuid) -> bool {
        lock(&self.0).extract_if(.., |(cut, _)| cut.id == id).count() > 0
    }
}

#[cfg(test)]
mod tests {
    use smm_model::barrier::CutScope;

    use super::*;

    #[test]
    fn a_cut_goes_on_waiting_while_its_request_is_repeated() {
        let cut = Cut { id: Uuid::nil(), scope: CutScope::All, command: String::new() };
        let cuts = Cuts::new(vec![cut.clone()]);
        assert!(cuts.set(&cut, Stage::UnderWay));
        assert_eq!(cuts.waiting(), [(cut, false)]);
    }

    #[test]
    fn only_a_cut_whose_command_is_under_way_is_waited_for() {
        let cut = Cut { id: Uuid::nil(), scope: CutScope::All, command: String::new() };
        assert!(Cuts::new(vec![cut.clone()]).wait_for_commands(Duration::ZERO));
        let cuts = Cuts::default();
        cuts.set(&cut, Stage::UnderWay);
        assert!(!cuts.wait_for_commands(Duration::ZERO));
        std::thread::scope(|scope| {
            scope.spawn(|| cuts.remove(cut.id));
            assert!(cuts.wait_for_commands(Duration::MAX));
        });
    }
}
