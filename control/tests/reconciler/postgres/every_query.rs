//! A query that is wrong on PostgreSQL must not wait for a user to find it.

use super::tour;
use crate::world::{Database, World};

/// These have no SQL.
const LEFT_OUT: [&str; 2] = ["booted_at", "mention"];

#[test]
fn every_query_gives_the_same_answer_on_both_databases() {
    let [sqlite, postgres] = Database::BOTH.map(|database| tour::take(World::on(database)));
    let is_wrong = |(one, other): &(&String, &String)| one != other || one.contains("StoreFailed");
    let wrong = sqlite.iter().zip(&postgres).filter(is_wrong);
    let wrong =
        Vec::from_iter(wrong.map(|(one, other)| format!("SQLite: {one}\nPostgreSQL: {other}")));
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
    assert_eq!(sqlite.len(), postgres.len());
}

#[test]
fn the_tour_calls_every_method_of_a_transaction() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/store")).unwrap();
    let texts =
        Vec::from_iter(files.flat_map(|file| std::fs::read_to_string(file.unwrap().path())));
    let blocks = texts.iter().flat_map(|text| text.split("\nimpl").skip(1));
    let blocks = blocks.filter(|block| block.starts_with(" Db<") || block.starts_with("<'a> Db<"));
    let methods = blocks.flat_map(|it| it.split("\n}").next().unwrap().split("pub fn ").skip(1));
    let mut names = Vec::from_iter(methods.map(|method| method.split(['(', '<']).next().unwrap()));
    assert!(names.len() > 200);
    names.retain(|name| {
        !LEFT_OUT.contains(name) && !include_str!("tour.rs").contains(&format!("db.{name}("))
    });
    assert!(names.is_empty(), "call these in tour.rs, down each branch that has SQL: {names:?}");
}
