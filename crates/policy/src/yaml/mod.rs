//! YAML as a tree that knows its lines. A scalar stays text, so a node named `no` or `1e3` is one.

mod reader;

pub use reader::read;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::rc::Rc;

use smm_model::text::{nearest, printable, quoted};

pub const MAX_BYTES: usize = 4 << 20;

pub type Result<T> = std::result::Result<T, Fault>;

/// What is wrong, and where. Safe to print.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {}, column {}: {message}", place.line, place.column)]
pub struct Fault {
    pub place: Place,
    pub message: String,
}

/// Both count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub line: usize,
    pub column: usize,
}

#[derive(Clone)]
pub struct Node {
    pub place: Place,
    value: Value,
}

/// A mapping whose keys are all known.
pub struct Fields<'a> {
    place: Place,
    entries: Vec<(String, &'a Node, &'a Node)>,
}

#[derive(Clone)]
enum Value {
    Null,
    Text(Rc<str>),
    /// Text with a dash in it that may have been meant to start an item of a list.
    RunOn(Rc<str>),
    List(Rc<[Node]>),
    /// Keys and values in turn.
    Map(Rc<[Node]>),
}

/// Such as `no layer named "ap"; did you mean "app"?`
pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known = Vec::from_iter(known);
    let advice = match nearest(name, known.iter().copied()) {
        Some(near) => format!("; did you mean \"{near}\"?"),
        None if (1..=16).contains(&known.len()) => format!("; there are {}", known.join(", ")),
        None => String::new(),
    };
    format!("no {what} named {}{advice}", quoted(name))
}

impl Place {
    pub const START: Self = Self { line: 1, column: 1 };

    pub fn fault(self, message: impl Display) -> Fault {
        Fault { place: self, message: printable(&message.to_string()) }
    }
}

impl Node {
    pub fn fault(&self, message: impl Display) -> Fault {
        self.place.fault(message)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub fn text(&self) -> Result<&str> {
        match &self.value {
            Value::RunOn(text) => Err(self.fault(format!(
                "{} reads as one value; put each item on a line of its own with the dashes \
                 aligned, and write a range with no spaces, as in 8000-8009",
                quoted(text.trim())
            ))),
            _ => self.prose(),
        }
    }

    /// Words for people, in which a dash is only a dash.
    pub fn prose(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) | Value::RunOn(text) => Ok(text.trim()),
            Value::Null => Err(self.fault("a value is missing here")),
            _ => Err(self.fault("one value belongs here, not a list or a mapping")),
        }
    }

    pub fn parse<T, E: Display>(
        &self,
        parse: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Result<T> {
        parse(self.text()?).map_err(|cause| self.fault(cause))
    }

    /// One of these words, in any letter case.
    pub fn choice<T: Clone>(&self, what: &str, words: &[(&str, T)]) -> Result<T> {
        let word = self.text()?.to_lowercase();
        let found = words.iter().find(|(known, _)| *known == word).map(|(_, it)| it.clone());
        found.ok_or_else(|| self.fault(unknown(what, &word, words.iter().map(|(word, _)| *word))))
    }

    /// A single value is a list of one.
    pub fn items(&self) -> &[Self] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// Each key in lower case, its node, and its value.
    pub fn entries(&self) -> Result<Vec<(String, &Self, &Self)>> {
        let pairs = match &self.value {
            Value::List(items) if items.is_empty() => &[],
            Value::List(_) => {
                return Err(self.fault("a list needs a key above it, such as `links:`"));
            }
            Value::Map(nodes) => nodes.as_chunks::<2>().0,
            _ => return Err(self.fault("a mapping of `key: value` belongs here")),
        };
        let (mut entries, mut seen) = (Vec::new(), BTreeSet::new());
        for [key, value] in pairs {
            let name = key.text()?.to_lowercase();
            if !seen.insert(name.clone()) {
                return Err(key.fault(format!("{} is given twice", quoted(&name))));
            }
            // As where a file is cut short, and taking it for an empty list would close Links.
            if matches!(value.value, Value::Null) {
                return Err(key.fault(format!(
                    "{} has no value; give it one, or [] for an empty list",
                    quoted(&name)
                )));
            }
            entries.push((name, key, value));
        }
        Ok(entries)
    }

    pub fn fields(&self, known: &[&str]) -> Result<Fields<'_>> {
        let entries = self.entries()?;
        match entries.iter().find(|(name, ..)| !known.contains(&name.as_str())) {
            Some((name, key, _)) => Err(key.fault(unknown("key", name, known.iter().copied()))),
            None => Ok(Fields { place: self.place, entries }),
        }
    }
}

impl<'a> Fields<'a> {
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.entries.iter().find(|(name, ..)| name == key).map(|(.., value)| *value)
    }

    pub fn require(&self, key: &str) -> Result<&'a Node> {
        self.get(key).ok_or_else(|| self.place.fault(format!("`{key}` is missing")))
    }

    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&'a Node) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn items(&self, key: &str) -> &'a [Node] {
        self.get(key).map_or(&[], Node::items)
    }

    pub fn entries(&self, key: &str) -> Result<Vec<(String, &'a Node, &'a Node)>> {
        self.get(key).map_or(Ok(Vec::new()), Node::entries)
    }
}
