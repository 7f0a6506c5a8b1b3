//! Types, bounds and signatures from rustdoc's JSON, as Rust would write them.

use std::collections::HashMap;

use serde_json::Value;

/// Stands for a form of JSON that this does not know. A listing that has it is refused.
pub(super) const UNKNOWN: &str = "<unknown to xtask>";

/// The name and the contents of a value of one of rustdoc's enums.
pub(super) fn variant(value: &Value) -> (&str, &Value) {
    match value.as_object().and_then(|object| object.iter().next()) {
        Some((name, contents)) => (name, contents),
        None => (text(value), &Value::Null),
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or(UNKNOWN)
}

pub(super) fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(super) fn word_if<'a>(flag: &Value, word: &'a str) -> &'a str {
    if flag == true { word } else { "" }
}

/// `parts` after `before`, with `between` between them; nothing if there are none.
pub(super) fn join(before: &str, parts: impl Iterator<Item = String>, between: &str) -> String {
    let parts = parts.collect::<Vec<_>>();
    if parts.is_empty() { String::new() } else { before.to_owned() + &parts.join(between) }
}

fn angled(parts: impl Iterator<Item = String>) -> String {
    let open = join("<", parts, ", ");
    if open.is_empty() { open } else { open + ">" }
}

/// Writes the syntax of one crate.
pub(super) struct Syntax<'a> {
    /// Where each item was defined, by its id.
    pub(super) paths: &'a Value,
    /// The path at which the crate exports each of its own.
    pub(super) exported: HashMap<u64, String>,
}

impl Syntax<'_> {
    /// No name depends on the private module that holds its item, so moving one changes nothing.
    fn name(&self, id: &Value) -> String {
        if let Some(path) = id.as_u64().and_then(|id| self.exported.get(&id)) {
            return path.clone();
        }
        let summary = &self.paths[id.to_string()];
        match list(&summary["path"]).map(text).collect::<Vec<_>>()[..] {
            [.., name] if summary["crate_id"] == 0 => format!("private::{name}"),
            // These names mean something else without their module.
            [_, module @ ("io" | "fmt"), .., name @ ("Result" | "Error" | "Write")]
            | ["std", module @ "time", name @ "Instant"]
            | ["std", "os", module, .., name @ "SocketAddr"] => format!("{module}::{name}"),
            ["core" | "alloc" | "std" | "bareverbs", .., name] => name.to_owned(),
            [root, .., name] => format!("{}::{name}", root.trim_start_matches("bareverbs_")),
            _ => "private::_".to_owned(),
        }
    }

    pub(super) fn path(&self, path: &Value) -> String {
        self.name(&path["id"]) + &self.arguments(&path["args"])
    }

    fn arguments(&self, arguments: &Value) -> String {
        match variant(arguments) {
            _ if arguments.is_null() => String::new(),
            ("angle_bracketed", it) => {
                let given = list(&it["args"]).map(|argument| self.term(argument));
                angled(given.chain(list(&it["constraints"]).map(|it| self.constraint(it))))
            }
            ("parenthesized", it) => self.tuple(&it["inputs"]) + &self.after(" -> ", &it["output"]),
            _ => UNKNOWN.to_owned(),
        }
    }

    fn term(&self, term: &Value) -> String {
        match variant(term) {
            ("type", it) => self.ty(it),
            ("lifetime", it) => text(it).to_owned(),
            (_, constant) => text(&constant["expr"]).to_owned(),
        }
    }

    fn constraint(&self, constraint: &Value) -> String {
        let name = text(&constraint["name"]);
        match variant(&constraint["binding"]) {
            ("equality", it) => format!("{name} = {}", self.term(it)),
            (_, bounds) => name.to_owned() + &self.bounds(": ", bounds),
        }
    }

    fn tuple(&self, types: &Value) -> String {
        format!("({})", join("", list(types).map(|ty| self.ty(ty)), ", "))
    }

    /// `before` and the type, if there is one.
    pub(super) fn after(&self, before: &str, ty: &Value) -> String {
        if ty.is_null() { String::new() } else { before.to_owned() + &self.ty(ty) }
    }

    pub(super) fn ty(&self, ty: &Value) -> String {
        match variant(ty) {
            ("resolved_path", it) => self.path(it),
            ("generic" | "primitive", it) => text(it).to_owned(),
            ("tuple", it) if list(it).count() == 1 => format!("({},)", self.ty(&it[0])),
            ("tuple", it) => self.tuple(it),
            ("slice", it) => format!("[{}]", self.ty(it)),
            ("array", it) => format!("[{}; {}]", self.ty(&it["type"]), text(&it["len"])),
            ("impl_trait", it) => self.bounds("impl ", it),
            ("dyn_trait", it) => {
                let traits = list(&it["traits"]).map(|bound| self.path(&bound["trait"]));
                join("dyn ", traits.chain(it["lifetime"].as_str().map(Into::into)), " + ")
            }
            ("function_pointer", it) => {
                qualifiers(&it["header"]) + "fn" + &self.signature(&it["sig"])
            }
            ("raw_pointer", it) => {
                self.after(if it["is_mutable"] == true { "*mut " } else { "*const " }, &it["type"])
            }
            ("borrowed_ref", it) => {
                let lifetime = it["lifetime"].as_str().map_or(String::new(), |it| format!("{it} "));
                format!("&{lifetime}{}{}", word_if(&it["is_mutable"], "mut "), self.ty(&it["type"]))
            }
            ("qualified_path", it) => {
                let (owner, name) = (self.ty(&it["self_type"]), text(&it["name"]));
                format!("{owner}::{name}{}", self.arguments(&it["args"]))
            }
            _ => UNKNOWN.to_owned(),
        }
    }

    pub(super) fn bounds(&self, before: &str, bounds: &Value) -> String {
        let bounds = list(bounds).map(|bound| match variant(bound) {
            ("trait_bound", it) if it["modifier"] == "maybe" => {
                format!("?{}", self.path(&it["trait"]))
            }
            ("trait_bound", it) => self.path(&it["trait"]),
            ("outlives", it) => text(it).to_owned(),
            ("use", it) => {
                format!("use<{}>", join("", list(it).map(|it| text(variant(it).1).into()), ", "))
            }
            _ => UNKNOWN.to_owned(),
        });
        join(before, bounds, " + ")
    }

    /// The parameters in angle brackets.
    pub(super) fn parameters(&self, generics: &Value) -> String {
        angled(list(&generics["params"]).filter_map(|parameter| {
            let name = text(&parameter["name"]);
            Some(match variant(&parameter["kind"]) {
                ("type", it) if it["is_synthetic"] == true => return None,
                ("type", it) => {
                    let default = self.after(" = ", &it["default"]);
                    format!("{name}{}{default}", self.bounds(": ", &it["bounds"]))
                }
                ("const", it) => {
                    let default =
                        join(" = ", it["default"].as_str().map(Into::into).into_iter(), "");
                    format!("const {name}: {}{default}", self.ty(&it["type"]))
                }
                (_, it) => {
                    let outlives = list(&it["outlives"]).map(|it| text(it).to_owned());
                    name.to_owned() + &join(": ", outlives, " + ")
                }
            })
        }))
    }

    /// Leaves out the bounds on the types of fields that derives add, which always hold.
    pub(super) fn where_clause(&self, generics: &Value) -> String {
        let predicates = list(&generics["where_predicates"]).filter_map(|it| {
            let ("bound_predicate", it) = variant(it) else { return Some(UNKNOWN.to_owned()) };
            let bounds = self.bounds(": ", &it["bounds"]);
            let is_derived = bounds.starts_with(": zerocopy::") || bounds == ": defmt::Format";
            let is_parameter = it["type"]["generic"].as_str().is_some_and(|name| name != "Self");
            (is_parameter || !is_derived).then(|| self.ty(&it["type"]) + &bounds)
        });
        join(" where ", predicates, ", ")
    }

    /// The types in round brackets, and the result. No caller depends on an argument's name.
    pub(super) fn signature(&self, signature: &Value) -> String {
        let inputs = list(&signature["inputs"]).map(|input| match self.ty(&input[1]) {
            ty if input[0] == "self" => ty.replace("Self", "self"),
            ty => ty,
        });
        format!("({}){}", join("", inputs, ", "), self.after(" -> ", &signature["output"]))
    }
}

/// What comes before `fn`.
pub(super) fn qualifiers(header: &Value) -> String {
    let words = [("is_const", "const "), ("is_async", "async "), ("is_unsafe", "unsafe ")];
    let words = words.map(|(flag, word)| word_if(&header[flag], word)).concat();
    match variant(&header["abi"]).0 {
        "Rust" => words,
        abi => format!("{words}extern {abi:?} "),
    }
}
