//! Every relative link in every Markdown file leads to a file, and to a heading in it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::repository;

#[test]
fn every_link_leads_somewhere() {
    let pages = pages(repository());
    assert!(pages.contains(&repository().join("docs/README.md")));
    let broken: Vec<_> = pages
        .iter()
        .flat_map(|page| broken(page).into_iter().map(move |link| (page.display(), link)))
        .map(|(page, link)| format!("{page}: {link}"))
        .collect();
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}

#[test]
fn the_contents_name_every_page() {
    let docs = repository().join("docs");
    let contents = docs.join("README.md");
    let named: Vec<_> = links(&contents).iter().map(|link| docs.join(link)).collect();
    let mut pages = pages(&docs);
    pages.retain(|page| *page != contents && !named.contains(page));
    assert!(pages.is_empty(), "docs/README.md leaves out {pages:?}");
}

#[test]
fn a_missing_file_or_heading_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("a.md");
    let text = "# The `hub`'s end\n# Twice\n# Twice\n```\n# Code\n```\n\
        [a](a.md#the-hubs-end) [b](#twice-1) [c](https://example.com/x.md)\n\n\
        | x |\n|---|\n| [d](b.md) ![e](b.png) [f](#code) [g](a.md#twice-2) |";
    fs::write(&page, text).unwrap();
    assert_eq!(broken(&page), ["b.md", "b.png", "#code", "a.md#twice-2"]);
}

fn broken(page: &Path) -> Vec<String> {
    let leads_somewhere = |link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { page.into() } else { page.parent().unwrap().join(file) };
        target.exists() && (anchor.is_empty() || anchors(&target).contains(anchor))
    };
    links(page).into_iter().filter(|link| !link.contains("://") && !leads_somewhere(link)).collect()
}

fn pages(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_some_and(|extension| extension == "md") {
            found.push(path);
        } else if path.is_dir()
            && !["target", "node_modules", ".git"]
                .map(Path::new)
                .iter()
                .any(|name| path.ends_with(name))
        {
            found.extend(pages(&path));
        }
    }
    found.sort();
    found
}

fn links(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let links = Parser::new_ext(&text, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url),
        _ => None,
    });
    links.map(|link| link.to_string()).collect()
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &Path) -> BTreeSet<String> {
    let text = fs::read_to_string(page).unwrap();
    let (mut anchors, mut heading) = (BTreeSet::new(), String::new());
    for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading.push_str(&text),
            Event::End(TagEnd::Heading(_)) => {
                let mut first = heading.to_lowercase().replace(' ', "-");
                first.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
                let (mut anchor, mut repeats) = (first.clone(), 0);
                while !anchors.insert(anchor) {
                    repeats += 1;
                    anchor = format!("{first}-{repeats}");
                }
            }
            _ => {}
        }
    }
    anchors
}
