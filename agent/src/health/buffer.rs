//! Samples that the hub has yet to take, oldest first: those in the file, then those in memory.
//!
//! A sample reaches the disk only when its delivery fails. The file has a line of JSON for each,
//! so damage costs only the lines that it touches. The hub knows a sample by its time and stores
//! it once, so whatever is in doubt is sent again.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::time::Duration;

use anyhow::{Context, Result};
use smm_api::{MAX_SAMPLES, Sample};
use smm_model::Time;

use crate::state::{SAMPLES, State};

const KEPT: Duration = Duration::from_hours(24);
/// The file may grow this much older before it is cut back, so that it is seldom rewritten.
const SLACK: Duration = Duration::from_hours(1);
const MAX_FILE: u64 = 32 << 20;
const MAX_LINE: u64 = 64 << 10;
/// With one more line of the longest, a batch is still under the hub's limit on a body.
const BATCH_BYTES: u64 = 128 << 10;

pub struct Buffer {
    state: State,
    /// How much of the file the hub has taken.
    delivered: u64,
    /// With a full disk, the newest [`MAX_SAMPLES`] wait here.
    unsaved: VecDeque<Sample>,
    /// Counts the rewrites of the file, each of which voids the offset of a batch.
    edition: u64,
    batch_bytes: u64,
}

#[derive(Default)]
pub struct Batch {
    pub samples: Vec<Sample>,
    /// The file's edition, and where the batch ends in it.
    end: Option<(u64, u64)>,
}

impl Buffer {
    pub fn new(state: State) -> Self {
        Self { state, delivered: 0, unsaved: VecDeque::new(), edition: 0, batch_bytes: BATCH_BYTES }
    }

    pub fn push(&mut self, sample: Sample) {
        if self.unsaved.len() == MAX_SAMPLES {
            self.unsaved.pop_front();
        }
        self.unsaved.push_back(sample);
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    /// The oldest samples. A file that cannot be read holds up nothing.
    pub fn batch(&self) -> Option<Batch> {
        let saved = self.state.as_owner(|| Ok(self.saved_batch()?)).ok().flatten();
        saved.or_else(|| {
            let mut bytes = 0;
            let fitting = self.unsaved.iter().take_while(|sample| {
                let fits = bytes < self.batch_bytes;
                bytes += serde_json::to_vec(sample).map_or(0, |json| json.len() as u64);
                fits
            });
            self.has_unsaved().then(|| Batch { samples: fitting.cloned().collect(), end: None })
        })
    }

    /// For an uplink that is too slow for a whole batch, until the file is delivered.
    pub fn send_less(&mut self) {
        self.batch_bytes = (self.batch_bytes / 2).max(BATCH_BYTES / 32);
    }

    pub fn forget(&mut self, batch: &Batch) {
        let sent = |sample: &Sample| batch.samples.iter().any(|s| s.taken_at == sample.taken_at);
        self.unsaved.retain(|sample| !sent(sample));
        let Some((_, end)) = batch.end.filter(|(edition, _)| *edition == self.edition) else {
            return;
        };
        self.delivered = end;
        let is_spent = self.state.path(SAMPLES).metadata().is_ok_and(|file| file.len() <= end);
        if is_spent && self.state.remove(SAMPLES).is_ok() {
            (self.delivered, self.batch_bytes) = (0, BATCH_BYTES);
        }
    }

    /// Moves what is in memory to the file.
    pub fn save(&mut self, now: Time) -> Result<()> {
        let state = self.state.clone();
        let saved = state.as_owner(|| Ok(self.trim(now).and_then(|()| self.append())?));
        saved.with_context(|| format!("cannot write {}", state.path(SAMPLES).display()))
    }

    fn saved_batch(&self) -> io::Result<Option<Batch>> {
        let mut lines = Lines::open(&self.state, self.delivered)?;
        let (mut samples, mut bytes) = (Vec::new(), 0);
        while samples.len() < MAX_SAMPLES && bytes < self.batch_bytes {
            let Some((start, sample)) = lines.next()? else { break };
            bytes += lines.offset - start;
            samples.push(sample);
        }
        let end = Some((self.edition, lines.offset));
        Ok((lines.offset > self.delivered).then_some(Batch { samples, end }))
    }

    fn append(&mut self) -> io::Result<()> {
        let mut options = File::options();
        let mut file = options
            .read(true)
            .append(true)
            .create(true)
            .mode(0o600)
            .open(self.state.path(SAMPLES))?;
        let (length, mut last) = (file.metadata()?.len(), [b'\n']);
        file.read_at(&mut last, length.saturating_sub(1))?;
        let mut text = if last == [b'\n'] { Vec::new() } else { vec![b'\n'] };
        for sample in &self.unsaved {
            serde_json::to_writer(&mut text, sample)?;
            text.push(b'\n');
        }
        if let Err(cause) = file.write_all(&text).and_then(|()| file.sync_data()) {
            return file.set_len(length).and(Err(cause));
        }
        self.unsaved.clear();
        Ok(())
    }

    fn trim(&mut self, now: Time) -> io::Result<()> {
        let mut lines = match Lines::open(&self.state, 0) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                self.delivered = 0;
                return Ok(());
            }
            lines => lines?,
        };
        let length = lines.reader.get_ref().metadata()?.len();
        let mut first = lines.next()?;
        let is_old = |sample: &Sample, age: Duration| now.since(sample.taken_at) > age;
        if length <= MAX_FILE && !first.as_ref().is_some_and(|(_, s)| is_old(s, KEPT + SLACK)) {
            return Ok(());
        }
        let floor = self.delivered.max(length.saturating_sub(MAX_FILE * 3 / 4));
        while first.as_ref().is_some_and(|(start, sample)| *start < floor || is_old(sample, KEPT)) {
            first = lines.next()?;
        }
        lines.reader.seek(SeekFrom::Start(first.map_or(length, |(start, _)| start)))?;
        let mut rest = smm_daemon::file::draft(&self.state.path(SAMPLES), 0o600)?;
        io::copy(&mut lines.reader, &mut rest)?;
        rest.commit()?;
        (self.delivered, self.edition) = (0, self.edition + 1);
        Ok(())
    }
}

struct Lines {
    reader: BufReader<File>,
    offset: u64,
}

impl Lines {
    fn open(state: &State, offset: u64) -> io::Result<Self> {
        let mut reader = BufReader::new(File::open(state.path(SAMPLES))?);
        reader.seek(SeekFrom::Start(offset))?;
        Ok(Self { reader, offset })
    }

    /// The next sample that is whole, and where it starts.
    fn next(&mut self) -> io::Result<Option<(u64, Sample)>> {
        loop {
            let (start, mut line) = (self.offset, Vec::new());
            if self.reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? == 0 {
                return Ok(None);
            }
            self.offset += line.len() as u64;
            if let Ok(sample) = serde_json::from_slice(&line) {
                return Ok(Some((start, sample)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use smm_api::Health;

    use super::*;

    fn minute(number: u64) -> Time {
        Time::from_millis(0) + Duration::from_mins(number)
    }

    fn take(buffer: &mut Buffer, number: u64) {
        buffer.push(Sample { taken_at: minute(number), health: Health::default() });
    }

    fn drain(buffer: &mut Buffer) -> Vec<Time> {
        let mut times = Vec::new();
        while let Some(batch) = buffer.batch() {
            assert!(batch.samples.len() <= MAX_SAMPLES);
            times.extend(batch.samples.iter().map(|sample| sample.taken_at));
            buffer.forget(&batch);
        }
        times
    }

    #[test]
    fn the_last_day_is_delivered_in_order_and_leaves_no_file() {
        let folder = tempfile::tempdir().unwrap();
        let mut buffer = Buffer::new(State::at(folder.path()));
        for number in 0..=3000 {
            take(&mut buffer, number);
            if number % 50 == 0 {
                buffer.save(minute(number)).unwrap();
            }
        }
        let mut buffer = Buffer::new(State::at(folder.path()));
        take(&mut buffer, 3001);
        let times = drain(&mut buffer);
        assert!((1440..=1502).contains(&times.len()), "{}", times.len());
        assert_eq!(times, (3002 - times.len() as u64..=3001).map(minute).collect::<Vec<_>>());
        assert!(!folder.path().join(SAMPLES).exists());
    }

    #[test]
    fn a_cut_during_a_delivery_skips_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let mut buffer = Buffer::new(State::at(folder.path()));
        for number in [0, 1000] {
            take(&mut buffer, number);
        }
        buffer.save(minute(1000)).unwrap();
        let on_its_way = buffer.batch().unwrap();
        take(&mut buffer, 2000);
        buffer.save(minute(2000)).unwrap();
        buffer.forget(&on_its_way);
        assert_eq!(drain(&mut buffer), [minute(1000), minute(2000)]);
    }

    #[test]
    fn a_torn_last_line_does_not_take_the_next_with_it() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(SAMPLES), "{\"takenAt\":").unwrap();
        let mut buffer = Buffer::new(State::at(folder.path()));
        take(&mut buffer, 1);
        buffer.save(minute(1)).unwrap();
        assert_eq!(drain(&mut buffer), [minute(1)]);
    }
}
