//! A crate's tree of modules, and where a path that is written in one of them leads.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use syn::Item;

use crate::names::Names;

/// The modules, with the root first.
pub struct Crate(pub Vec<Module>);

pub struct Module {
    pub file: PathBuf,
    /// The module under the root that it is, or is part of. The root has none.
    pub top: Option<String>,
    pub names: Names,
    parent: Option<usize>,
    children: BTreeMap<String, usize>,
}

/// What a path names within the crate, by the index of a module.
#[derive(Clone, Copy)]
pub enum Target {
    Module(usize),
    ItemOf(usize),
}

/// The names that are being looked up. Globs can lead in a circle.
type Trail = Vec<(usize, String)>;

impl Crate {
    /// `root` and the modules' files are relative to `base`.
    pub fn read(base: &Path, root: &Path) -> Result<Self> {
        let mut modules = Self(Vec::new());
        let folder = root.parent().context("the root file has no folder")?;
        modules.add(base, (root, folder), &parse(base, root)?, None)?;
        Ok(modules)
    }

    /// Follows re-exports to the definition. A path into another crate leads nowhere.
    pub fn resolve(&self, from: usize, path: &[String]) -> Vec<Target> {
        self.walk(from, path, &mut Trail::new())
    }

    /// `folder` is where the files of its children are.
    fn add(
        &mut self,
        base: &Path,
        (file, folder): (&Path, &Path),
        items: &[Item],
        place: Option<(usize, &str)>,
    ) -> Result<usize> {
        let (index, (names, declared)) = (self.0.len(), Names::of(items));
        let top = place.map(|(parent, name)| self.0[parent].top.clone().unwrap_or(name.into()));
        let parent = place.map(|(parent, _)| parent);
        self.0.push(Module { file: file.into(), top, names, parent, children: BTreeMap::new() });
        for module in declared {
            let name = module.ident.to_string();
            let (folder, place) = (folder.join(&name), Some((index, &*name)));
            let child = match &module.content {
                Some((_, items)) => self.add(base, (file, &folder), items, place)?,
                None => {
                    let flat = folder.with_extension("rs");
                    let file = if base.join(&flat).exists() { flat } else { folder.join("mod.rs") };
                    self.add(base, (&file, &folder), &parse(base, &file)?, place)?
                }
            };
            self.0[index].children.insert(name, child);
        }
        Ok(index)
    }

    fn walk(&self, from: usize, path: &[String], trail: &mut Trail) -> Vec<Target> {
        let mut targets = vec![Target::Module(from)];
        for (place, name) in path.iter().enumerate() {
            let mut next = Vec::new();
            for target in targets {
                let Target::Module(module) = target else {
                    // A variant, or an associated item.
                    next.push(target);
                    continue;
                };
                let mut found = self.look_up(module, name, place > 0, trail);
                // A module and a function may share a name, and only the module has members.
                let is_module = |target: &Target| matches!(target, Target::Module(_));
                if place + 1 < path.len() && found.iter().any(is_module) {
                    found.retain(is_module);
                }
                next.extend(found);
            }
            targets = next;
        }
        targets
    }

    /// A member is named after a `::`, so it must be there. A bare name may be of the prelude.
    fn look_up(&self, index: usize, name: &str, is_member: bool, trail: &mut Trail) -> Vec<Target> {
        let Module { names, parent, children, .. } = &self.0[index];
        match name {
            "crate" => return vec![Target::Module(0)],
            "self" => return vec![Target::Module(index)],
            "super" => return Vec::from_iter(parent.map(Target::Module)),
            _ => {}
        }
        let mut found = Vec::from_iter(children.get(name).copied().map(Target::Module));
        found.extend(names.defined.contains(name).then_some(Target::ItemOf(index)));
        let step = (index, name.to_owned());
        if trail.contains(&step) {
            return found;
        }
        trail.push(step);
        let mut is_named = !found.is_empty();
        for (_, path) in names.aliases.iter().filter(|(alias, _)| alias == name) {
            is_named = true;
            found.extend(self.walk(index, path, trail));
        }
        for glob in names.globs.iter().filter(|_| !is_named) {
            for target in self.walk(index, glob, trail) {
                if let Target::Module(module) = target {
                    found.extend(self.look_up(module, name, is_member, trail));
                }
            }
        }
        trail.pop();
        if is_member && !is_named && found.is_empty() && names.generated.contains(name) {
            found.push(Target::ItemOf(index));
        }
        found
    }
}

fn parse(base: &Path, file: &Path) -> Result<Vec<Item>> {
    let read = || anyhow::Ok(syn::parse_file(&std::fs::read_to_string(base.join(file))?)?.items);
    read().with_context(|| format!("cannot read {}", file.display()))
}
