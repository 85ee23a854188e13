//! YAML as a tree that knows its lines. A scalar stays text, so a node named `no` or `1e3` is one.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::rc::Rc;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, StrInput};
use smm_model::text::{nearest, printable, quoted, without_bom};

pub const MAX_BYTES: usize = 4 << 20;
const MAX_DEPTH: usize = 12;
/// Keys and values, with each alias counted as what it stands for, and long text as several.
const MAX_VALUES: usize = 600_000;
const MAX_SCALAR_BYTES: usize = 2048;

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
    List(Rc<[Node]>),
    /// Keys and values in turn.
    Map(Rc<[Node]>),
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: BTreeMap<usize, (Node, usize)>,
    values: usize,
}

pub fn read(text: &str) -> Result<Node> {
    if text.len() > MAX_BYTES {
        return Err(Place::START.fault(format!("the file is over {} MiB", MAX_BYTES >> 20)));
    }
    // The parser would take one for the end of the file.
    if let Some(line) = text.lines().position(|line| line.contains('\0')) {
        let place = Place { line: line + 1, column: 1 };
        return Err(place.fault("the file holds a NUL character; save it as UTF-8"));
    }
    let parser = Parser::new_from_str(without_bom(text));
    let mut reader = Reader { parser, anchors: BTreeMap::new(), values: 0 };
    let root = reader.node(0)?.filter(|root| !matches!(root.value, Value::Null));
    let root = root.ok_or(Place::START.fault("the file is empty"))?;
    match reader.node(0)?.filter(|more| !matches!(more.value, Value::Null)) {
        Some(more) => Err(more.fault("a second document starts here, and a file holds one")),
        None => match reader.node(0)? {
            Some(more) => Err(more.fault("a further document starts here, and a file holds one")),
            None => Ok(root),
        },
    }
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
            Value::Text(text) => Ok(text.trim()),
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

impl Reader<'_> {
    /// `None` at the end of the list, the mapping or the file.
    fn node(&mut self, depth: usize) -> Result<Option<Node>> {
        let at = |marker: &Marker| Place { line: marker.line(), column: marker.col() + 1 };
        let (event, place) = loop {
            let Some(next) = self.parser.next() else { return Ok(None) };
            let (event, span) = next.map_err(|error| at(error.marker()).fault(error.info()))?;
            if !matches!(event, Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd) {
                break (event, at(&span.start));
            }
        };
        let before = self.values;
        let (value, anchor) = match event {
            Event::Scalar(.., Some(_))
            | Event::SequenceStart(_, Some(_))
            | Event::MappingStart(_, Some(_)) => {
                return Err(place.fault("tags such as !name mean nothing here"));
            }
            Event::Scalar(text, ..) if text.len() > MAX_SCALAR_BYTES => {
                return Err(place.fault(format!("a value is at most {MAX_SCALAR_BYTES} bytes")));
            }
            Event::Scalar(text, ScalarStyle::Plain, anchor, _)
                if ["", "~", "null"].contains(&&*text) =>
            {
                (Value::Null, anchor)
            }
            Event::Scalar(text, _, anchor, _) => (Value::Text(text.into()), anchor),
            Event::SequenceStart(anchor, _) => (Value::List(self.children(place, depth)?), anchor),
            Event::MappingStart(anchor, _) => (Value::Map(self.children(place, depth)?), anchor),
            Event::Alias(anchor) => {
                let within = || place.fault("this alias stands within its own anchor");
                let (node, size) = self.anchors.get(&anchor).ok_or_else(within)?;
                self.values += size;
                (node.value.clone(), 0)
            }
            _ => return Ok(None),
        };
        self.values += 1 + if let Value::Text(text) = &value { text.len() / 16 } else { 0 };
        if self.values > MAX_VALUES {
            return Err(
                place.fault(format!("with its aliases, the file has over {MAX_VALUES} values"))
            );
        }
        let node = Node { place, value };
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), self.values - before));
        }
        Ok(Some(node))
    }

    fn children(&mut self, place: Place, depth: usize) -> Result<Rc<[Node]>> {
        if depth == MAX_DEPTH {
            return Err(place.fault(format!("this is nested more than {MAX_DEPTH} deep")));
        }
        std::iter::from_fn(|| self.node(depth + 1).transpose()).collect()
    }
}
