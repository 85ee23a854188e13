//! Every fuzz target over its seeds, and over the same few thousand mutations of them each time.

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

use fastrand::Rng;
use smm_fuzz::TARGETS;

const ROUNDS: usize = 1500;
const AWKWARD: [&str; 16] = [
    "\n", "\r", "\t", " ", "\0", "\x1b", "\\u001b", "\u{feff}", "\u{202e}", "\"", "'", ";", ":",
    ".", "-", "0",
];

#[test]
fn every_target_holds_over_mutated_seeds() {
    for (name, target) in TARGETS {
        let (seeds, mut rng) = (seeds(name), Rng::with_seed(1));
        let mutants = (0..ROUNDS).map(|_| mutant(&seeds, &mut rng));
        let mut taken = 0;
        for input in seeds.iter().cloned().chain(mutants) {
            let is_taken = catch_unwind(|| target(&input))
                .unwrap_or_else(|_| panic!("{name} fails on b\"{}\"", input.escape_ascii()));
            taken += usize::from(is_taken);
        }
        assert!(
            (20..ROUNDS).contains(&taken),
            "{name} took {taken} inputs, so one side is untried"
        );
    }
}

fn seeds(target: &str) -> Vec<Vec<u8>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(target);
    let files = fs::read_dir(folder).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap());
    let mut seeds: Vec<_> = files.collect();
    seeds.sort();
    seeds
}

fn mutant(seeds: &[Vec<u8>], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = rng.choice(seeds).unwrap().clone();
    for _ in 0..rng.usize(1..=2) {
        let other = rng.choice(seeds).unwrap();
        let new = match rng.u8(..4) {
            0 => Vec::new(),
            1 => vec![rng.u8(..)],
            2 => rng.choice(AWKWARD).unwrap().into(),
            _ => other
                .iter()
                .skip(rng.usize(..other.len()))
                .take(rng.usize(1..24))
                .copied()
                .collect(),
        };
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..3));
        bytes.splice(start..end, new);
    }
    bytes
}
