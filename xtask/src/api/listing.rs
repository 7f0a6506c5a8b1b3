//! A crate's public items, from rustdoc's JSON: a paragraph for each, in the order of their paths.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::syntax::{Syntax, UNKNOWN, join, list, qualifiers, text, variant, word_if};

/// Traits that the compiler adds and that are not promised, and those that a listed one implies.
const UNLISTED: &str = "Freeze RefUnwindSafe StructuralPartialEq TrivialClone Unpin UnsafeUnpin \
    UnwindSafe bitflags::PublicFlags zerocopy::FromZeros zerocopy::TryFromBytes";

/// What bitflags gives each of its types, besides a block of methods.
const OF_FLAGS: &str = "Binary BitAnd BitAndAssign BitOr BitOrAssign BitXor BitXorAssign Extend \
    FromIterator IntoIterator LowerHex Not Octal Sub SubAssign UpperHex iter iter_names";

fn is_among(words: &str, name: &str) -> bool {
    words.split(' ').any(|word| name.split('<').next() == Some(word))
}

pub(super) fn render(json: &Value) -> Result<String> {
    let index = &json["index"];
    let mut items = BTreeMap::new();
    gather(index, &index[json["root"].to_string()], &mut Vec::new(), &mut items);
    // An item with several paths goes by the first.
    let exported = items.iter().rev();
    let exported = exported.filter_map(|(path, item)| Some((item["id"].as_u64()?, at(path))));
    let syntax = Syntax { paths: &json["paths"], exported: exported.collect() };
    let lister = Lister { index, syntax };
    let paragraphs = items.iter().map(|(path, item)| lister.paragraph(&at(path), item));
    let listing = join("", paragraphs, "\n");
    let unknown = listing.lines().find(|line| line.contains(UNKNOWN));
    ensure!(unknown.is_none(), "rustdoc's JSON, version {}: {unknown:?}", json["format_version"]);
    Ok(listing)
}

/// The modules above an item, and its name.
type Path<'a> = (Vec<&'a str>, &'a str);

fn at((modules, name): &Path<'_>) -> String {
    modules.iter().map(|module| format!("{module}::")).collect::<String>() + name
}

fn gather<'a>(
    index: &'a Value,
    module: &'a Value,
    above: &mut Vec<&'a str>,
    items: &mut BTreeMap<Path<'a>, &'a Value>,
) {
    for id in list(&module["inner"]["module"]["items"]) {
        let mut item = &index[id.to_string()];
        let mut name = text(&item["name"]);
        if let ("use", import) = variant(&item["inner"]) {
            name = text(&import["name"]);
            item = index.get(import["id"].to_string()).unwrap_or(item);
        }
        if variant(&item["inner"]).0 == "module" {
            above.push(name);
            gather(index, item, above, items);
            above.pop();
        } else {
            items.insert((above.clone(), name), item);
        }
    }
}

struct Lister<'a> {
    index: &'a Value,
    syntax: Syntax<'a>,
}

impl<'a> Lister<'a> {
    fn items(&self, ids: &'a Value) -> impl Iterator<Item = &'a Value> {
        list(ids).map(|id| &self.index[id.to_string()])
    }

    fn paragraph(&self, path: &str, item: &'a Value) -> String {
        let first = item["id"].as_u64().and_then(|id| self.syntax.exported.get(&id));
        if let Some(first) = first.filter(|first| *first != path) {
            return format!("use {first} as {path}\n");
        }
        let (kind, inner) = variant(&item["inner"]);
        // Variants keep their order, which decides how they compare and what they cast to.
        let mut lines: Vec<_> = self.items(&inner["variants"]).map(|it| self.member(it)).collect();
        lines.extend(self.members(&inner["kind"]["plain"]["fields"]));
        if kind == "trait" {
            let (provided, required): (Vec<_>, _) = self.items(&inner["items"]).partition(|it| {
                let (_, it) = variant(&it["inner"]);
                it["has_body"] == true || !it["value"].is_null()
            });
            for (word, members) in [("required", required), ("provided", provided)] {
                let members = members.iter().map(|it| format!("{word} {}", self.member(it)));
                lines.extend(members.collect::<BTreeSet<_>>());
            }
            // Our own types list the traits that they have.
            let foreign = self.items(&inner["implementations"]).map(|it| &it["inner"]["impl"]);
            let foreign = foreign.filter(|it| {
                let id = it["for"]["resolved_path"]["id"].as_u64();
                !id.is_some_and(|id| self.syntax.exported.contains_key(&id))
            });
            lines.extend(foreign.map(|it| self.heading(it)).collect::<BTreeSet<_>>());
        }
        lines.extend(self.traits(item).into_iter().chain(self.inherent(item)));
        self.declaration(path, item) + &join("\n    ", lines.into_iter(), "\n    ") + "\n"
    }

    fn blocks(&self, owner: &'a Value) -> impl Iterator<Item = &'a Value> {
        let blocks = self.items(&variant(&owner["inner"]).1["impls"]);
        blocks.map(|it| &it["inner"]["impl"]).filter(|block| block["blanket_impl"].is_null())
    }

    fn is_flags(&self, owner: &'a Value) -> bool {
        self.blocks(owner).any(|block| self.syntax.path(&block["trait"]) == "bitflags::Flags")
    }

    /// One line for the traits that need no more than their names, and then a line for each other.
    fn traits(&self, owner: &'a Value) -> Vec<String> {
        let (mut plain, mut others, is_flags) =
            (BTreeSet::new(), BTreeSet::new(), self.is_flags(owner));
        for block in self.blocks(owner).filter(|block| !block["trait"].is_null()) {
            let name = self.syntax.path(&block["trait"]);
            if is_among(UNLISTED, &name) || is_flags && is_among(OF_FLAGS, &name) {
                continue;
            }
            let is_derived = name.starts_with("zerocopy") || name.starts_with("bitflags");
            let types =
                self.items(&block["items"]).filter(|it| variant(&it["inner"]).0 == "assoc_type");
            let types = join(" { ", types.filter(|_| !is_derived).map(|it| self.member(it)), "; ");
            let heading = self.heading(block);
            let is_for_another = block["for"]["resolved_path"]["id"] != owner["id"];
            if !types.is_empty() {
                others.insert(heading + &types + " }");
            } else if is_for_another || heading.contains(": ") && !is_derived {
                others.insert(heading);
            } else {
                plain.insert(word_if(&block["is_negative"], "!").to_owned() + &name);
            }
        }
        let plain = Some(join("is ", plain.into_iter(), ", ")).filter(|line| !line.is_empty());
        plain.into_iter().chain(others).collect()
    }

    /// Its constants and methods, under their bounds if they have any.
    fn inherent(&self, owner: &'a Value) -> Vec<String> {
        let (mut blocks, is_flags) = (BTreeMap::<_, BTreeSet<_>>::new(), self.is_flags(owner));
        for block in self.blocks(owner).filter(|block| block["trait"].is_null()) {
            let names = || self.items(&block["items"]).map(|it| text(&it["name"]));
            if !(is_flags && names().any(|name| name == "bits" || is_among(OF_FLAGS, name))) {
                blocks
                    .entry(self.heading(block))
                    .or_default()
                    .extend(self.members(&block["items"]));
            }
        }
        let mut lines = Vec::new();
        for (heading, members) in blocks.into_iter().filter(|(_, members)| !members.is_empty()) {
            let indent = if heading.contains('<') { "    " } else { "" };
            lines.extend((!indent.is_empty()).then_some(heading));
            lines.extend(members.into_iter().map(|member| format!("{indent}{member}")));
        }
        lines
    }

    fn heading(&self, block: &Value) -> String {
        let Self { syntax, .. } = self;
        let of = match &block["trait"] {
            Value::Null => String::new(),
            of => format!("{}{} for ", word_if(&block["is_negative"], "!"), syntax.path(of)),
        };
        let (generics, ty) = (&block["generics"], syntax.ty(&block["for"]));
        format!("impl{} {of}{ty}{}", syntax.parameters(generics), syntax.where_clause(generics))
    }

    fn members(&self, ids: &'a Value) -> BTreeSet<String> {
        self.items(ids).map(|item| self.member(item)).collect()
    }

    fn member(&self, item: &'a Value) -> String {
        self.declaration(text(&item["name"]), item)
    }

    fn declaration(&self, name: &str, item: &'a Value) -> String {
        let Self { syntax, .. } = self;
        let (kind, it) = variant(&item["inner"]);
        let name = name.to_owned() + &syntax.parameters(&it["generics"]);
        let declaration = match kind {
            "struct" if it["kind"]["plain"]["has_stripped_fields"] == true => {
                format!("struct {name} {{ .. }}")
            }
            "struct" => format!("struct {name}{}", self.tuple_fields(&it["kind"])),
            "enum" => format!("enum {name}"),
            "variant" => {
                let named = self.members(&it["kind"]["struct"]["fields"]).into_iter();
                let named = Some(join(" { ", named, ", ")).filter(|fields| !fields.is_empty());
                let value = it["discriminant"]["value"].as_str().map(Into::into).into_iter();
                let fields = named.map_or(self.tuple_fields(&it["kind"]), |named| named + " }");
                name + &fields + &join(" = ", value, "")
            }
            "struct_field" => name + &syntax.after(": ", it),
            "trait" => {
                let (word, bounds) = (word_if(&it["is_unsafe"], "unsafe "), &it["bounds"]);
                let note = word_if(&it["is_dyn_compatible"], ", dyn-compatible");
                format!("{word}trait {name}{}{note}", syntax.bounds(": ", bounds))
            }
            "function" => {
                format!("{}fn {name}{}", qualifiers(&it["header"]), syntax.signature(&it["sig"]))
            }
            "constant" | "assoc_const" => format!("const {name}: {}", syntax.ty(&it["type"])),
            "type_alias" | "assoc_type" => {
                let bounds = syntax.bounds(": ", &it["bounds"]);
                format!("type {name}{bounds}{}", syntax.after(" = ", &it["type"]))
            }
            "use" => format!("use {} as {name}", text(&it["source"])),
            _ => format!("{kind} {name}: {UNKNOWN}"),
        };
        attributes(item) + &declaration + &syntax.where_clause(&it["generics"])
    }

    /// With only private fields, it looks like any other such struct.
    fn tuple_fields(&self, kind: &'a Value) -> String {
        match &kind["tuple"] {
            Value::Null => String::new(),
            ids if list(ids).all(Value::is_null) => " { .. }".to_owned(),
            ids => {
                let types = self.items(ids).map(|field| match &field["inner"]["struct_field"] {
                    Value::Null => "_".to_owned(),
                    ty => self.syntax.ty(ty),
                });
                format!("({})", join("", types, ", "))
            }
        }
    }
}

/// Those that a user's code can depend on.
fn attributes(item: &Value) -> String {
    let attributes = list(&item["attrs"]).filter_map(|attribute| match variant(attribute) {
        ("non_exhaustive", _) => Some("#[non_exhaustive] ".to_owned()),
        ("repr", it) => {
            let kind = it["int"].as_str().unwrap_or(text(&it["kind"]));
            Some(format!("#[repr({})] ", if kind == "c" { "C" } else { kind }))
        }
        _ => None,
    });
    attributes.collect::<BTreeSet<_>>().into_iter().collect()
}
