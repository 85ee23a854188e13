//! Builds the tree in bounded memory, and notices lines that YAML has joined to the value above.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::iter::Zip;
use std::ops::RangeFrom;
use std::rc::Rc;
use std::str::Lines;

use saphyr_parser::{BufferedInput, Event, Marker, Parser, ScalarStyle, Span};
use smm_model::text::without_bom;

use super::{MAX_BYTES, Node, Place, Result, Value};

const MAX_DEPTH: usize = 12;
/// Keys and values, with each alias counted as what it stands for, and long text as several.
const MAX_VALUES: usize = 600_000;
const MAX_SCALAR_BYTES: usize = 2048;
/// Brackets that stand where a key could may turn out to be one, so the parser holds all that is
/// in them, at hundreds of bytes a value, before it gives out the first.
const MAX_VALUES_AHEAD: usize = 200_000;
/// No key can follow this on its line, which frees a file of JSON from that limit.
const DOCUMENT_START: &str = "--- ";

struct Reader<'a, I: Iterator<Item = char>> {
    parser: Parser<'a, BufferedInput<I>>,
    /// How many values the parser has taken in since it last gave something out.
    ahead: &'a Cell<usize>,
    /// What the parser was given before the text.
    prefix: &'a str,
    lines: Zip<RangeFrom<usize>, Lines<'a>>,
    guarded: &'a [&'a str],
    anchors: BTreeMap<usize, (Node, usize)>,
    values: usize,
    last: Place,
}

/// The `guarded` keys are those that must not get lost in the text of a `|` or `>` above them.
pub fn read(text: &str, guarded: &[&str]) -> Result<Node> {
    if text.len() > MAX_BYTES {
        return Err(Place::START.fault(format!("the file is over {} MiB", MAX_BYTES >> 20)));
    }
    let text = without_bom(text).replace("\r\n", "\n").replace('\r', "\n");
    // The parser would take one for the end of the file.
    if let Some(line) = text.lines().position(|line| line.contains('\0')) {
        let place = Place { line: line + 1, column: 1 };
        return Err(place.fault("the file holds a NUL character; save it as UTF-8"));
    }
    let (ahead, prefix) = (Cell::new(0), if text.starts_with('{') { DOCUMENT_START } else { "" });
    let input = prefix.chars().chain(text.chars()).take_while(|c| {
        let starts_value = matches!(c, ',' | ':' | '[' | '{' | '?' | '&' | '*' | '!' | '"' | '\'');
        ahead.set(ahead.get() + usize::from(starts_value));
        ahead.get() <= MAX_VALUES_AHEAD
    });
    let mut reader = Reader {
        parser: Parser::new_from_iter(input),
        ahead: &ahead,
        prefix,
        lines: (1..).zip(text.lines()),
        guarded,
        anchors: BTreeMap::new(),
        values: 0,
        last: Place::START,
    };
    let root = reader.node(0, false)?.filter(|root| !matches!(root.value, Value::Null));
    let root = root.ok_or(Place::START.fault("the file is empty"))?;
    match reader.node(0, false)?.filter(|more| !matches!(more.value, Value::Null)) {
        Some(more) => Err(more.fault("a second document starts here, and a file holds one")),
        None => match reader.node(0, false)? {
            Some(more) => Err(more.fault("a further document starts here, and a file holds one")),
            None => Ok(root),
        },
    }
}

impl<'a, I: Iterator<Item = char>> Reader<'a, I> {
    /// `None` at the end of the list, the mapping or the file.
    fn node(&mut self, depth: usize, follows_dash: bool) -> Result<Option<Node>> {
        let Some((event, span)) = self.event()? else { return Ok(None) };
        let (place, before) = (self.last, self.values);
        let (value, anchor) = match event {
            Event::Scalar(.., Some(_))
            | Event::SequenceStart(_, Some(_))
            | Event::MappingStart(_, Some(_)) => {
                return Err(place.fault("tags such as !name mean nothing here"));
            }
            Event::Scalar(text, style, anchor, _) => {
                (self.scalar(&text, style, span, follows_dash)?, anchor)
            }
            Event::SequenceStart(anchor, _) => {
                // A list of dashes has no bracket for its start to span.
                (Value::List(self.children(depth, span.start == span.end)?), anchor)
            }
            Event::MappingStart(anchor, _) => (Value::Map(self.children(depth, false)?), anchor),
            Event::Alias(anchor) => {
                let within = || place.fault("this alias stands within its own anchor");
                let (node, size) = self.anchors.get(&anchor).ok_or_else(within)?;
                self.values += size;
                (node.value.clone(), 0)
            }
            _ => return Ok(None),
        };
        self.values += match &value {
            Value::Text(text) | Value::RunOn(text) => 1 + text.len() / 16,
            _ => 1,
        };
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

    fn event(&mut self) -> Result<Option<(Event<'a>, Span)>> {
        loop {
            let next = self.parser.next();
            if self.ahead.replace(0) > MAX_VALUES_AHEAD {
                return Err(self.last.fault(format!(
                    "the brackets after this hold over {MAX_VALUES_AHEAD} separators and quotes; \
                     write the list with dashes"
                )));
            }
            let Some(next) = next else { return Ok(None) };
            let (event, span) =
                next.map_err(|error| self.at(error.marker()).fault(error.info()))?;
            if !matches!(event, Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd) {
                self.last = self.at(&span.start);
                return Ok(Some((event, span)));
            }
        }
    }

    fn children(&mut self, depth: usize, have_dashes: bool) -> Result<Rc<[Node]>> {
        if depth == MAX_DEPTH {
            return Err(self.last.fault(format!("this is nested more than {MAX_DEPTH} deep")));
        }
        std::iter::from_fn(|| self.node(depth + 1, have_dashes).transpose()).collect()
    }

    fn scalar(
        &mut self,
        text: &str,
        style: ScalarStyle,
        span: Span,
        follows_dash: bool,
    ) -> Result<Value> {
        if text.len() > MAX_SCALAR_BYTES {
            return Err(self.last.fault(format!("a value is at most {MAX_SCALAR_BYTES} bytes")));
        }
        let may_run_on = match style {
            ScalarStyle::Plain if ["", "~", "null"].contains(&text) => return Ok(Value::Null),
            // A formatter puts an item that was indented too far on the line of the one before.
            ScalarStyle::Plain => follows_dash || span.start.line() != span.end.line(),
            ScalarStyle::Literal | ScalarStyle::Folded => self.refuse_keys(span).map(|()| true)?,
            _ => false,
        };
        let has_dash = || text.split_whitespace().skip(1).any(|word| word.starts_with('-'));
        Ok(if may_run_on && has_dash() {
            Value::RunOn(text.into())
        } else {
            Value::Text(text.into())
        })
    }

    fn refuse_keys(&mut self, Span { start, end, .. }: Span) -> Result<()> {
        // It starts with its `|` or `>`, on the line of its own key.
        if start.line() == end.line() {
            return Ok(());
        }
        for (number, line) in self.lines.by_ref().skip_while(|(number, _)| *number <= start.line())
        {
            let indent = line.len() - line.trim_start().len();
            // The text ends with the indentation of the line after it, or with the file.
            let is_within = number < end.line() || indent < end.col();
            let key = line.split_once(':').map(|(key, _)| key.trim_matches([' ', '-', '{']));
            let key = key.map(str::to_lowercase).filter(|key| self.guarded.contains(&key.as_str()));
            if let Some(key) = key.filter(|_| is_within) {
                return Err(Place { line: number, column: indent + 1 }.fault(format!(
                    "`{key}` is indented into the text above; move it left, or put the text in quotes"
                )));
            }
            if number >= end.line() {
                break;
            }
        }
        Ok(())
    }

    fn at(&self, marker: &Marker) -> Place {
        let shift = if marker.line() == 1 { self.prefix.len() } else { 0 };
        Place { line: marker.line(), column: marker.col().saturating_sub(shift) + 1 }
    }
}
