//! The reference of settings is made from the templates, so they must name all that the code reads.
//! Control's own tests parse its template, and compare the result with its defaults.

use std::collections::BTreeMap;
use std::fs;

use smm_model::mesh::DEFAULT_MTU;
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Expr, ExprCall, ExprLit, ExprMethodCall, Lit, Token};

use crate::repository;

#[test]
fn the_hubs_template_names_every_setting() {
    let files = fs::read_dir(repository().join("control/src/settings")).unwrap();
    let files = files.map(|entry| entry.unwrap().path());
    let mut reads = Reads::default();
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "rs")) {
        reads.visit_file(&syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap());
    }
    let shown = template("control/src/settings/control.env", "#Control__");
    assert!(shown.contains_key("ApiPort"));
    assert_eq!(Vec::from_iter(shown.keys()), Vec::from_iter(reads.0.keys()));
}

#[test]
fn the_agents_template_names_every_setting_with_its_default() {
    let source = fs::read_to_string(repository().join("agent/src/settings.rs")).unwrap();
    let mut reads = Reads::default();
    reads.visit_file(&syn::parse_file(&source).unwrap());
    assert!(reads.0.contains_key("Mtu"));
    assert_eq!(template("packaging/agent.env", "#Agent__"), reads.0);
}

fn template(file: &str, prefix: &str) -> BTreeMap<String, String> {
    let text = fs::read_to_string(repository().join(file)).unwrap();
    let settings = text.lines().filter_map(|line| line.strip_prefix(prefix)?.split_once('='));
    settings.map(|(name, default)| (name.into(), default.into())).collect()
}

/// The calls like `number("Mtu", 1420, ..)`: each name, and its default if that is a number or a flag.
#[derive(Default)]
struct Reads(BTreeMap<String, String>);

impl Reads {
    fn note(&mut self, arguments: &Punctuated<Expr, Token![,]>) {
        let Some(Expr::Lit(ExprLit { lit: Lit::Str(name), .. })) = arguments.first() else {
            return;
        };
        let name = name.value();
        if name.starts_with(char::is_uppercase) && name.chars().all(char::is_alphanumeric) {
            self.0.insert(name, arguments.get(1).and_then(value).unwrap_or_default());
        }
    }
}

impl Visit<'_> for Reads {
    fn visit_expr_call(&mut self, call: &ExprCall) {
        self.note(&call.args);
        visit::visit_expr_call(self, call);
    }

    fn visit_expr_method_call(&mut self, call: &ExprMethodCall) {
        self.note(&call.args);
        visit::visit_expr_method_call(self, call);
    }
}

fn value(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => Some(number.base10_digits().into()),
        Expr::Lit(ExprLit { lit: Lit::Bool(flag), .. }) => Some(flag.value.to_string()),
        Expr::MethodCall(call) if call.method == "into" => value(&call.receiver),
        Expr::Path(name) if name.path.is_ident("DEFAULT_MTU") => Some(DEFAULT_MTU.to_string()),
        _ => None,
    }
}
