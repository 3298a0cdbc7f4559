//! A faulty schema fails the build with its file and line.

use crate::{Package, SCHEMA, SCHEMA_FILE};

#[track_caller]
fn refused(old: &str, new: &str, line: usize, words: &str) {
    Package::new().edit(SCHEMA_FILE, old, new).expect_error(SCHEMA_FILE, line, words);
}

#[test]
fn a_written_buffer_needs_a_whole_contract() {
    for part in [r#", "owner": "invocation", "covers": "all""#, r#", "owner": "invocation""#, r#", "covers": "all""#] {
        refused(part, "", 12, "buffer `y` is written, so it needs a write contract");
    }
    for access in ["update", "scratch"] {
        refused(r#""read""#, &format!("{access:?}"), 11, "buffer `x` is written, so it needs a write contract");
    }
}

#[test]
fn a_contract_must_make_sense() {
    refused(r#", "read": "count""#, "", 11, "needs exactly one of");
    refused(r#""write": "count""#, r#""write": "count", "read": "count""#, 12, "needs exactly one of");
    refused(r#""read": "count""#, r#""read": "count", "covers": "all""#, 11, "is only read");
    refused(r#""invocation""#, r#""shared""#, 12, "must be a u32 or i32");
    refused(r#""invocation""#, r#""anyone""#, 12, "anyone");
    refused(r#""covers": "all""#, r#""covers": "all", "aliases": ["z"]"#, 12, "`z`, which is not a buffer");
    refused(r#""read": "count""#, r#""read": "count", "block": 0"#, 11, "blocks of no elements");
    refused(r#""read": "count""#, r#""read": "count", "secret": true"#, 11, "its type must be u32");
}

#[test]
fn a_bad_extent_is_named() {
    let deep = format!(r#""{}1{}""#, "(".repeat(99), ")".repeat(99));
    for (extent, words) in [
        (r#""cuont""#, "`cuont` is not a u32 parameter"),
        (r#""gain""#, "`gain` is not a u32 parameter"),
        (r#""count *""#, "expected a number or a name"),
        (r#""""#, "expected a number or a name"),
        (r#""-1""#, "expected a number or a name"),
        (r#""(count""#, "expected `)`"),
        (r#""count 2""#, "unexpected `2`"),
        (r#""min(count)""#, "expected `,`"),
        (&deep, "nested more than"),
        ("7", "an expression in quotes"),
        (r#"{ "shape": ["count", "2"], "strides": ["1"] }"#, "one stride for each"),
        (r#"{ "shape": "count", "strides": ["1"] }"#, "`count` is not an array parameter"),
    ] {
        refused(r#""read": "count""#, &format!(r#""read": {extent}"#), 11, words);
    }
}

#[test]
fn a_bad_expression_elsewhere_is_named() {
    refused("WORKGROUP)", "LANES)", 9, "`LANES` is not");
    for field in [r#""wide": "size""#, r#""work": "size""#, r#""shared": "size""#, r#""requires": ["size"]"#] {
        refused(r#""buffers""#, &format!(r#"{field}, "buffers""#), 10, "`size` is not");
    }
}

#[test]
fn unknown_keys_and_types_are_named() {
    refused(r#""doc""#, r#""docs""#, 5, "unknown field `docs`");
    refused(r#""covers""#, r#""cover""#, 12, "unknown field `cover`");
    refused(r#""bf16""#, r#""f64""#, 7, "f64");
    refused(r#""type": "T""#, r#""type": "U""#, 11, "unknown type `U`");
    refused(r#""gain": "f32""#, r#""gain": "u64""#, 8, "`gain` is `u64`");
    refused(r#""params""#, r#""tiers": { "tensor": {} }, "params""#, 8, "tensor");
    refused(r#""params""#, r#""constants": { "HOW": "Way" }, "params""#, 8, "`Way` is not u32, bool or an enum");
    refused("double.comp", "triple.comp", 6, "there is no file shaders/math/triple.comp");
}

#[test]
fn bad_json_is_named() {
    refused(r#"element.","#, r#"element.""#, 6, "expected `,`");
    refused(SCHEMA, "", 1, "EOF");
    refused(r#""x": {"#, "\"y\": { \"type\": \"T\", \"read\": \"1\" },\n\"x\": {", 13, "`y` is given twice");
}

#[test]
fn names_must_suit_the_generated_code() {
    refused(r#""gain""#, r#""the gain""#, 8, "is not an identifier");
    refused(r#""gain""#, r#""x""#, 8, "`x` names two arguments");
    refused(r#""gain""#, r#""type""#, 8, "`type` is reserved");
    refused(r#""params""#, r#""constants": { "LOOP": "bool" }, "params""#, 8, "`LOOP` is reserved");
    refused(r#""double""#, r#""all""#, 4, "`all` is reserved");

    let package = Package::new();
    package.write("schemas/other/double.json", SCHEMA);
    package.expect_error("schemas/other/double.json", 4, "another kernel has this name");
}

#[test]
fn the_line_is_that_of_the_key_and_not_of_an_earlier_mention() {
    let package = Package::new();
    package.edit(SCHEMA_FILE, r#", "covers": "all""#, "");
    let aliasing = r#""update": "count", "owner": "invocation", "covers": "all", "aliases": ["y"]"#;
    package.edit(SCHEMA_FILE, r#""read": "count""#, aliasing).expect_error(SCHEMA_FILE, 12, "buffer `y`");
}
