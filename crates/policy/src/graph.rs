//! Ordering by hard and soft dependencies. The result depends on names alone, never on the file's order.

use std::collections::{BTreeMap, BTreeSet};

/// Each name, with those that come before it.
pub type Graph<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// A whole cycle, with its first name again at the end.
pub fn cycle<'a>(graph: &Graph<'a>) -> Option<Vec<&'a str>> {
    graph.iter().find_map(|(name, before)| {
        let back = path(graph, before.iter().copied(), name)?;
        Some([vec![*name], back].concat())
    })
}

/// `hard` has no cycle. A soft edge is passed over only if it would close one.
pub fn order<'a>(mut hard: Graph<'a>, soft: &Graph<'a>) -> Vec<&'a str> {
    for (name, preferred) in soft {
        for first in preferred {
            if hard.contains_key(first) && path(&hard, [*first], name).is_none() {
                hard.entry(name).or_default().insert(first);
            }
        }
    }
    let mut order = Vec::new();
    while let Some((&next, _)) = hard.iter().find(|(_, before)| before.is_empty()) {
        hard.remove(next);
        hard.values_mut().for_each(|before| _ = before.remove(next));
        order.push(next);
    }
    order
}

/// A shortest one, from any of `starts`.
fn path<'a>(
    graph: &Graph<'a>,
    starts: impl IntoIterator<Item = &'a str>,
    end: &str,
) -> Option<Vec<&'a str>> {
    let mut queue: Vec<(&str, Option<usize>)> = starts.into_iter().map(|it| (it, None)).collect();
    let mut seen = BTreeSet::new();
    for at in 0.. {
        let (name, _) = *queue.get(at)?;
        if name == end {
            let way = std::iter::successors(Some(at), |at| queue[*at].1);
            return Some(Vec::from_iter(way).iter().rev().map(|at| queue[*at].0).collect());
        }
        let next = graph.get(name).into_iter().flatten().filter(|next| seen.insert(**next));
        queue.extend(next.map(|next| (*next, Some(at))));
    }
    None
}
