//! Takes the examples out of a guide, so that a test runs what the reader would.

use anyhow::Result;
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

/// The fenced blocks of one language, in order. `page` is the Markdown itself, as from `include_str!`.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let (mut blocks, mut open) = (Vec::new(), None);
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                open = (info.split_whitespace().next() == Some(language)).then(String::new);
            }
            Event::Text(text) => open.iter_mut().for_each(|block| block.push_str(&text)),
            Event::End(TagEnd::CodeBlock) => blocks.extend(open.take()),
            _ => {}
        }
    }
    blocks
}

/// The keys and values of a YAML example, in order. It fails if the example is no YAML.
pub fn scalars(yaml: &str) -> Result<Vec<String>> {
    let mut scalars = Vec::new();
    for event in saphyr_parser::Parser::new_from_str(yaml) {
        if let (saphyr_parser::Event::Scalar(text, ..), _) = event? {
            scalars.push(text.into_owned());
        }
    }
    Ok(scalars)
}
