//! Samples, and the table's lines that are made of them.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;

pub const HEADING: &str = "\
| Row | Work | Measured | Baseline | Ratio | Target | Result |
|---|---|---|---|---|---|---|";

/// Measurements of one thing. It is shown as their median and range.
#[derive(Clone)]
pub struct Samples {
    sorted: Vec<f64>,
    unit: &'static str,
}

pub struct Line {
    work: String,
    measured: Samples,
    baseline: Option<(String, Samples)>,
    targets: Vec<Target>,
}

/// Bounds are in the unit of what was measured, and ratios are of medians.
#[derive(Clone, Copy)]
pub enum Target {
    RatioAtMost(f64),
    RatioAtLeast(f64),
    TimesFaster(f64),
    AllUnder(f64),
    P95Under(f64),
}

pub fn millis(span: Duration) -> f64 {
    span.as_secs_f64() * 1e3
}

/// How many milliseconds `work` takes.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    work().map(|_| millis(start.elapsed()))
}

/// Takes `N` figures in each round, so that a noisy moment falls on all of them alike.
pub fn rounds<const N: usize>(
    count: usize,
    unit: &'static str,
    mut round: impl FnMut() -> Result<[f64; N]>,
) -> Result<[Samples; N]> {
    let taken: Vec<[f64; N]> = (0..count).map(|_| round()).collect::<Result<_>>()?;
    Ok(std::array::from_fn(|at| Samples::new(unit, taken.iter().map(|round| round[at]))))
}

/// With commas between the thousands.
pub fn grouped(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

impl Samples {
    pub fn new(unit: &'static str, values: impl IntoIterator<Item = f64>) -> Self {
        let mut sorted: Vec<f64> = values.into_iter().collect();
        sorted.sort_by(f64::total_cmp);
        Self { sorted, unit }
    }

    fn median(&self) -> f64 {
        let count = self.sorted.len();
        self.sorted[(count - 1) / 2].midpoint(self.sorted[count / 2])
    }

    /// By nearest rank.
    fn percentile(&self, percent: usize) -> f64 {
        self.sorted[(self.sorted.len() * percent).div_ceil(100).saturating_sub(1)]
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", rounded(self.median()), self.unit)?;
        match self.sorted[..] {
            [least, .., most] => write!(f, " ({}–{})", rounded(least), rounded(most)),
            _ => Ok(()),
        }
    }
}

impl Line {
    pub fn new(work: impl Into<String>, measured: Samples) -> Self {
        Self { work: work.into(), measured, baseline: None, targets: Vec::new() }
    }

    pub fn beside(self, name: impl Into<String>, baseline: Samples) -> Self {
        Self { baseline: Some((name.into(), baseline)), ..self }
    }

    pub fn target(mut self, target: impl Into<Option<Target>>) -> Self {
        self.targets.extend(target.into());
        self
    }

    pub fn markdown(&self, row: &str, judged: bool) -> String {
        let Self { work, measured, .. } = self;
        let (baseline, ratio) = match &self.baseline {
            Some((name, samples)) => (format!("{name}: {samples}"), times(self.ratio())),
            None => Default::default(),
        };
        let (targets, met): (Vec<String>, Vec<bool>) =
            self.targets.iter().map(|target| self.judge(*target)).unzip();
        let result = match met.contains(&false) {
            _ if met.is_empty() => "",
            _ if !judged => "not judged",
            true => "**MISSED**",
            false => "met",
        };
        let targets = targets.join("; ");
        format!("| `{row}` | {work} | {measured} | {baseline} | {ratio} | {targets} | {result} |")
    }

    /// With no baseline it is not a number, which meets no target.
    fn ratio(&self) -> f64 {
        self.measured.median() / self.baseline.as_ref().map_or(f64::NAN, |(_, them)| them.median())
    }

    fn judge(&self, target: Target) -> (String, bool) {
        let (ratio, unit) = (self.ratio(), self.measured.unit);
        match target {
            Target::RatioAtMost(most) => (format!("at most {most}×"), ratio <= most),
            Target::RatioAtLeast(least) => (format!("at least {least}×"), ratio >= least),
            Target::TimesFaster(factor) => (format!("at most 1/{factor}"), ratio * factor <= 1.0),
            Target::AllUnder(bound) => {
                (format!("under {bound} {unit}"), self.measured.percentile(100) < bound)
            }
            Target::P95Under(bound) => {
                let p95 = self.measured.percentile(95);
                (format!("p95 under {bound} {unit} (is {})", rounded(p95)), p95 < bound)
            }
        }
    }
}

fn times(ratio: f64) -> String {
    if ratio < 0.05 { format!("1/{:.0}", ratio.recip()) } else { format!("{ratio:.2}×") }
}

fn rounded(value: f64) -> String {
    match value {
        ..1.0 => format!("{value:.3}"),
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => grouped(value.round() as usize),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_target_can_be_met_and_missed() {
        let result = |target| {
            let line = Line::new("work", Samples::new("ms", (1..=20).rev().map(f64::from)));
            line.beside("other", Samples::new("ms", [42.0])).target(target).markdown("row", true)
        };
        for (met, missed) in [
            (Target::RatioAtMost(0.25), Target::RatioAtMost(0.24)),
            (Target::RatioAtLeast(0.25), Target::RatioAtLeast(0.26)),
            (Target::TimesFaster(4.0), Target::TimesFaster(4.1)),
            (Target::AllUnder(20.1), Target::AllUnder(20.0)),
            (Target::P95Under(19.1), Target::P95Under(19.0)),
        ] {
            assert!(result(met).ends_with("| met |"), "{}", result(met));
            assert!(result(missed).ends_with("| **MISSED** |"), "{}", result(missed));
        }
    }
}
