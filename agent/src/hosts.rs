//! The block of `NAME.smm` lines in `/etc/hosts`.
//!
//! Each line of the block is marked as ours. So whatever an editor does to the block's first or
//! last line, no line of anybody else's is taken for part of it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};
use smm_api::View;
use smm_model::{NodeId, Time};
use tempfile::NamedTempFile;

const FILE: &str = "/etc/hosts";
const BEGIN: &str = "# BEGIN smm-agent: changes to this block are lost";
const END: &str = "# END smm-agent";
const MARK: &str = "# smm-agent";

/// Names the nodes that the view may reach, and with `None` removes the block. True if it wrote.
pub fn update(view: Option<&View>) -> Result<bool> {
    let block = view.map(|view| block(view, Time::now())).unwrap_or_default();
    rewrite(Path::new(FILE), &block).with_context(|| format!("cannot update {FILE}"))
}

pub fn names(node: &NodeId) -> bool {
    let line = format!("\t{node}.smm {MARK}");
    fs::read(FILE).is_ok_and(|file| String::from_utf8_lossy(&file).contains(&line))
}

fn block(view: &View, now: Time) -> String {
    let open = view.outbound.iter().filter(|link| link.is_open() && !link.has_ended(now));
    let names: BTreeMap<_, _> =
        open.map(|link| (&link.target_node_id, link.target_address)).collect();
    let lines: String =
        names.iter().map(|(name, at)| format!("{at}\t{name}.smm {MARK}\n")).collect();
    if lines.is_empty() { lines } else { format!("{BEGIN}\n{lines}{END}\n") }
}

fn rewrite(path: &Path, block: &str) -> io::Result<bool> {
    let path = match fs::canonicalize(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound && block.is_empty() => return Ok(false),
        path => path?,
    };
    let old = fs::read(&path)?;
    let new = with_block(&old, block);
    if new == old {
        return Ok(false);
    }
    match replace(&path, &old, &new) {
        // In a container the file is a mount point, which cannot be replaced. Written in place,
        // it also keeps a label that this process may not set.
        Err(cause)
            if matches!(
                cause.kind(),
                ErrorKind::ResourceBusy
                    | ErrorKind::ReadOnlyFilesystem
                    | ErrorKind::PermissionDenied
                    | ErrorKind::Unsupported
            ) =>
        {
            overwrite(&path, &old, &new)?;
        }
        done => done?,
    }
    Ok(true)
}

fn replace(path: &Path, old: &[u8], new: &[u8]) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(path.with_file_name(""))?;
    draft.write_all(new)?;
    smm_attributes::copy(path, draft.as_file())?;
    draft.as_file().sync_all()?;
    if fs::read(path)? != old {
        return Err(io::Error::other("another program is changing it"));
    }
    Ok(draft.persist(path).map(drop)?)
}

/// Grows the file with blank lines first, so that a full disk shows before a line has moved.
fn overwrite(path: &Path, old: &[u8], new: &[u8]) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    let mut padded = new.to_vec();
    padded.resize(old.len().max(new.len()), b'\n');
    file.write_all_at(&vec![b'\n'; padded.len() - old.len()], old.len() as u64)?;
    file.write_all_at(&padded, 0)?;
    file.set_len(new.len() as u64)?;
    file.sync_all()
}

/// The block takes the place of the first line of the old one. Every other byte stays.
fn with_block(old: &[u8], block: &str) -> Vec<u8> {
    let (mut new, mut block) = (Vec::new(), Some(block).filter(|block| !block.is_empty()));
    for line in old.split_inclusive(|byte| *byte == b'\n') {
        let text = line.trim_ascii();
        if text == BEGIN.as_bytes() || text == END.as_bytes() || text.ends_with(MARK.as_bytes()) {
            new.extend(block.take().unwrap_or_default().bytes());
        } else {
            new.extend(line);
        }
    }
    if let Some(block) = block {
        new.extend(new.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
        new.extend(block.bytes());
    }
    new
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(name: &str) -> String {
        format!("{BEGIN}\n10.77.0.2\t{name}.smm {MARK}\n{END}\n")
    }

    #[test]
    fn other_lines_keep_every_byte() {
        let own = b"\xef\xbb\xbf127.0.0.1 localhost\r\n\n# caf\xe9\n10.0.0.1 mine.smm\n";
        let added = with_block(own, &named("a"));
        assert_eq!(added, [own, named("a").as_bytes()].concat());
        assert_eq!(with_block(&added, &named("a")), added);
        assert_eq!(with_block(&added, ""), own);
        assert_eq!(with_block(b"::1 x", &named("a")), format!("::1 x\n{}", named("a")).as_bytes());
    }

    #[test]
    fn a_damaged_block_is_mended_and_swallows_nothing() {
        let old = named("old");
        for damaged in
            [old.replace(END, ""), old.replace(BEGIN, ""), old.replace('\n', "\r\n"), old.repeat(2)]
        {
            let new =
                with_block(format!("1.1.1.1 a\n{damaged}2.2.2.2 b\n").as_bytes(), &named("new"));
            let new = String::from_utf8(new).unwrap().replace("\n\n", "\n");
            assert_eq!(new, format!("1.1.1.1 a\n{}2.2.2.2 b\n", named("new")));
        }
    }

    #[test]
    fn the_file_keeps_its_mode_and_attributes() {
        let file = NamedTempFile::new().unwrap().into_temp_path();
        let mode = std::os::unix::fs::PermissionsExt::from_mode(0o100_664);
        fs::set_permissions(&file, mode).unwrap();
        xattr::set(&file, "user.label", b"net_conf_t").unwrap();
        let before = file.metadata().unwrap().permissions();
        assert!(rewrite(&file, &named("a")).unwrap());
        assert_eq!(file.metadata().unwrap().permissions(), before);
        assert_eq!(xattr::get(&file, "user.label").unwrap().unwrap(), b"net_conf_t");
    }

    #[test]
    fn a_link_stays_a_link_and_overwriting_leaves_no_tail() {
        let folder = tempfile::tempdir().unwrap();
        let (link, file) = (folder.path().join("link"), folder.path().join("file"));
        fs::write(&file, "::1 x\n").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        assert!(rewrite(&link, &named("a")).unwrap() && !rewrite(&link, &named("a")).unwrap());
        assert!(link.is_symlink());
        for new in [named("longer").repeat(2), "::1 y\n".into()] {
            overwrite(&file, &fs::read(&file).unwrap(), new.as_bytes()).unwrap();
            assert_eq!(fs::read_to_string(&file).unwrap(), new);
        }
    }
}
