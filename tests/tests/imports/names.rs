//! What one module's source defines, brings into scope and refers to. Test code is left out.

use std::collections::BTreeSet;

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, ItemMacro, ItemMod, ItemUse, PatIdent, UseTree, Visibility};

/// The segments of a path such as `crate::store::Db`.
pub type Segments = Vec<String>;

#[derive(Default)]
pub struct Names {
    pub defined: BTreeSet<String>,
    /// The names in its calls of macros that make items. The macro may define any of them.
    pub generated: BTreeSet<String>,
    /// Each name that a `use` brings in, and what it stands for.
    pub aliases: Vec<(String, Segments)>,
    pub globs: Vec<Segments>,
    /// The paths in its code and in its private `use`s.
    pub used: BTreeSet<Segments>,
    pub reexported: BTreeSet<Segments>,
    variables: BTreeSet<String>,
}

impl Names {
    /// Also gives the modules that are declared among the items.
    pub fn of(items: &[Item]) -> (Self, Vec<&ItemMod>) {
        let (mut names, mut modules) = (Self::default(), Vec::new());
        for item in items {
            let (attributes, name) = heading(item);
            match item {
                _ if is_for_tests(attributes) => {}
                Item::Mod(module) => modules.push(module),
                _ => {
                    names.defined.extend(name.map(ToString::to_string));
                    names.visit_item(item);
                }
            }
        }
        names.used.retain(|path| !matches!(&path[..], [name] if names.variables.contains(name)));
        (names, modules)
    }

    fn note_use(&mut self, mut path: Segments, tree: &UseTree, is_public: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.note_use(path, &step.tree, is_public);
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|it| self.note_use(path.clone(), it, is_public));
            }
            UseTree::Glob(_) => {
                self.globs.push(path.clone());
                return self.note_path(path, is_public);
            }
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        path.extend((name != "self").then(|| name.to_string()));
        self.aliases.extend(alias.or(path.last().cloned()).map(|alias| (alias, path.clone())));
        self.note_path(path, is_public);
    }

    fn note_path(&mut self, path: Segments, is_public: bool) {
        if is_public { &mut self.reexported } else { &mut self.used }.insert(path);
    }

    /// The arguments of a macro or an attribute have no grammar, so each `a::b` counts as a path.
    fn note_tokens(&mut self, tokens: TokenStream) {
        let (mut path, mut marks, mut follows_name) = (Segments::new(), String::new(), false);
        for token in tokens {
            let is_name = matches!(token, TokenTree::Ident(_));
            match token {
                TokenTree::Punct(mark) => {
                    if marks.ends_with(' ') {
                        (marks, follows_name) = (String::new(), false);
                    }
                    marks.push(mark.as_char());
                    marks.extend((mark.spacing() == Spacing::Alone).then_some(' '));
                    continue;
                }
                TokenTree::Ident(name) if marks == ":: " && follows_name => {
                    path.push(name.to_string());
                }
                // A field or a method.
                TokenTree::Ident(_) if marks == ". " => {}
                TokenTree::Ident(name) => {
                    self.used.insert(std::mem::replace(&mut path, vec![name.to_string()]));
                }
                TokenTree::Group(group) => self.note_tokens(group.stream()),
                TokenTree::Literal(_) => {}
            }
            (marks, follows_name) = (String::new(), is_name);
        }
        self.used.insert(path);
    }
}

impl Visit<'_> for Names {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.note_use(Vec::new(), &item.tree, !matches!(item.vis, Visibility::Inherited));
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(method) if is_for_tests(&method.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_item_macro(&mut self, item: &ItemMacro) {
        let tokens = item.mac.tokens.clone().into_iter().filter(|_| item.ident.is_none());
        let names = tokens.filter(|token| matches!(token, TokenTree::Ident(_)));
        self.generated.extend(names.map(|name| name.to_string()));
        visit::visit_item_macro(self, item);
    }

    fn visit_pat_ident(&mut self, pattern: &PatIdent) {
        self.variables.insert(pattern.ident.to_string());
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.used.insert(path.segments.iter().map(|step| step.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.note_tokens(tokens.clone());
    }

    fn visit_visibility(&mut self, _: &Visibility) {}
}

/// An item's attributes, and the name that it defines.
fn heading(item: &Item) -> (&[Attribute], Option<&syn::Ident>) {
    match item {
        Item::Const(it) => (&it.attrs, Some(&it.ident)),
        Item::Enum(it) => (&it.attrs, Some(&it.ident)),
        Item::Fn(it) => (&it.attrs, Some(&it.sig.ident)),
        Item::Impl(it) => (&it.attrs, None),
        Item::Macro(it) => (&it.attrs, it.ident.as_ref()),
        Item::Mod(it) => (&it.attrs, None),
        Item::Static(it) => (&it.attrs, Some(&it.ident)),
        Item::Struct(it) => (&it.attrs, Some(&it.ident)),
        Item::Trait(it) => (&it.attrs, Some(&it.ident)),
        Item::Type(it) => (&it.attrs, Some(&it.ident)),
        Item::Union(it) => (&it.attrs, Some(&it.ident)),
        Item::Use(it) => (&it.attrs, None),
        _ => (&[], None),
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let mut conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.any(|condition| condition.parse_args::<syn::Ident>().is_ok_and(|it| it == "test"))
}
