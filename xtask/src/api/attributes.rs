//! The attributes that a user's code can depend on, from rustdoc's JSON.

use std::collections::BTreeSet;

use serde_json::Value;

use super::syntax::{UNKNOWN, list, text, variant};

/// How the compiler prints the parts of a `cfg`, and how Rust writes them.
const CFG_PARTS: [(&str, &str); 9] = [
    ("attr = CfgTrace([", "cfg("),
    ("NameValue { name: \"", ""),
    ("\", value: None }", ""),
    ("\", value: Some(", " = "),
    ("\") }", "\""),
    ("Any([", "any("),
    ("All([", "all("),
    ("Not(", "not("),
    ("])", ")"),
];

/// Each has a space after it.
pub(super) fn attributes(item: &Value) -> String {
    let attributes = list(&item["attrs"]).filter_map(|attribute| match variant(attribute) {
        ("non_exhaustive", _) => Some("#[non_exhaustive]".to_owned()),
        ("repr", it) => Some(repr(it)),
        ("other", it) => cfg(text(it)),
        _ => None,
    });
    attributes.map(|attribute| attribute + " ").collect::<BTreeSet<_>>().into_iter().collect()
}

fn repr(repr: &Value) -> String {
    let kind = repr["int"].as_str().unwrap_or(text(&repr["kind"]));
    let bytes = |word| repr[word].as_u64().map(|bytes| format!(", {word}({bytes})"));
    let alignment = bytes("align").or(bytes("packed")).unwrap_or_default();
    format!("#[repr({}{alignment})]", if kind == "c" { "C" } else { kind })
}

/// Older compilers give the source of a `cfg`, and newer ones their own structure of it.
fn cfg(attribute: &str) -> Option<String> {
    if attribute.starts_with("#[<cfg>") {
        return Some(attribute.replacen("<cfg>", "cfg", 1));
    }
    let mut rest = attribute.starts_with("#[attr = CfgTrace(").then_some(attribute)?;
    // Each part ends with its place in the source, such as `, span: lib.rs:2:7: 2:18 (#0)`.
    let mut bare = String::new();
    while let Some((before, after)) = rest.split_once(" (#") {
        bare += before.rsplit_once(", ").map_or(UNKNOWN, |(part, _)| part);
        rest = after.split_once(')').map_or(UNKNOWN, |(_, rest)| rest);
    }
    Some(CFG_PARTS.iter().fold(bare + rest, |cfg, (from, to)| cfg.replace(from, to)))
}
