//! A crate's public items, from rustdoc's JSON: a paragraph for each, in the order of their paths.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::attributes::attributes;
use super::syntax::{Syntax, UNKNOWN, join, list, qualifiers, text, variant, word_if};

/// Traits that the compiler adds and that are not promised, and those that a listed one implies.
const UNLISTED: &str = "Freeze RefUnwindSafe StructuralPartialEq TrivialClone Unpin UnsafeUnpin \
    UnwindSafe bitflags::PublicFlags zerocopy::FromZeros zerocopy::TryFromBytes";

const FLAGS: &str = "bitflags::Flags";

/// What bitflags gives each of its types, besides a block of methods.
const OF_FLAGS: &str = "Binary BitAnd BitAndAssign BitOr BitOrAssign BitXor BitXorAssign Extend \
    FromIterator IntoIterator LowerHex Not Octal Sub SubAssign UpperHex iter iter_names";

fn is_among(words: &str, name: &str) -> bool {
    words.split(' ').any(|word| name.split('<').next() == Some(word))
}

pub(super) fn render(json: &Value) -> Result<String> {
    let index = &json["index"];
    let mut items = BTreeMap::new();
    gather(index, &index[json["root"].to_string()], &mut Vec::new(), "", &mut items);
    // An item with several paths goes by the first.
    let exported = items.iter().rev();
    let exported = exported.filter_map(|(path, (_, item))| Some((item["id"].as_u64()?, at(path))));
    let syntax = Syntax { paths: &json["paths"], exported: exported.collect() };
    let lister = Lister { index, syntax };
    let paragraphs = items
        .iter()
        .map(|(path, (gates, item))| gates.clone() + &lister.paragraph(&at(path), item));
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

/// Finds each item, with the `cfg`s of the modules and the `use` that lead to it.
fn gather<'a>(
    index: &'a Value,
    module: &'a Value,
    above: &mut Vec<&'a str>,
    gates: &str,
    items: &mut BTreeMap<Path<'a>, (String, &'a Value)>,
) {
    for id in list(&module["inner"]["module"]["items"]) {
        let mut item = &index[id.to_string()];
        let (mut name, mut gates) = (text(&item["name"]), gates.to_owned());
        if let ("use", import) = variant(&item["inner"]) {
            name = text(&import["name"]);
            if let Some(target) = index.get(import["id"].to_string()) {
                gates += &attributes(item);
                item = target;
            }
        }
        if variant(&item["inner"]).0 == "module" {
            above.push(name);
            gather(index, item, above, &(gates + &attributes(item)), items);
            above.pop();
        } else {
            items.insert((above.clone(), name), (gates, item));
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
        // An addition to something that cannot grow must change a line, and so shows in these counts.
        let mut count = String::new();
        if kind == "enum" && !can_grow(item) {
            count = format!(", of {} variants", lines.len());
            count += word_if(&inner["has_stripped_variants"], " and hidden ones");
        }
        if can_grow(item) {
            lines.extend(self.members(&inner["kind"]["plain"]["fields"]));
        }
        if kind == "trait" {
            let (provided, required): (Vec<_>, _) = self.items(&inner["items"]).partition(|it| {
                let (_, it) = variant(&it["inner"]);
                it["has_body"] == true || !it["value"].is_null()
            });
            count = format!(", {} required", required.len());
            for (word, members) in [("required", required), ("provided", provided)] {
                let members = members.iter().map(|it| format!("{word} {}", self.member(it)));
                lines.extend(members.collect::<BTreeSet<_>>());
            }
            // Our own types list the traits that they have.
            let foreign = self.items(&inner["implementations"]).filter(|it| {
                let id = it["inner"]["impl"]["for"]["resolved_path"]["id"].as_u64();
                !id.is_some_and(|id| self.syntax.exported.contains_key(&id))
            });
            lines.extend(foreign.map(|it| self.heading(it)).collect::<BTreeSet<_>>());
        }
        lines.extend(self.traits(item).into_iter().chain(self.inherent(item)));
        self.declaration(path, item) + &count + &join("\n    ", lines.into_iter(), "\n    ") + "\n"
    }

    /// Each `impl` as an item, and what is inside that.
    fn blocks(&self, owner: &'a Value) -> impl Iterator<Item = (&'a Value, &'a Value)> {
        let blocks = self.items(&variant(&owner["inner"]).1["impls"]);
        blocks
            .map(|it| (it, &it["inner"]["impl"]))
            .filter(|(_, block)| block["blanket_impl"].is_null())
    }

    fn is_flags(&self, owner: &'a Value) -> bool {
        self.blocks(owner).any(|(_, block)| self.syntax.path(&block["trait"]) == FLAGS)
    }

    /// One line for the traits that need no more than their names, and then a line for each other.
    fn traits(&self, owner: &'a Value) -> Vec<String> {
        let (mut plain, mut others, is_flags) =
            (BTreeSet::new(), BTreeSet::new(), self.is_flags(owner));
        for (item, block) in self.blocks(owner).filter(|(_, block)| !block["trait"].is_null()) {
            let name = self.syntax.path(&block["trait"]);
            if is_among(UNLISTED, &name) || is_flags && is_among(OF_FLAGS, &name) {
                continue;
            }
            let is_derived = name.starts_with("zerocopy") || name.starts_with("bitflags");
            let is_listed = |it: &&Value| !is_derived || name == FLAGS && it["name"] == "Bits";
            let types =
                self.items(&block["items"]).filter(|it| variant(&it["inner"]).0 == "assoc_type");
            let types = join(" { ", types.filter(is_listed).map(|it| self.member(it)), "; ");
            let heading = self.heading(item);
            let has_conditions = heading.starts_with('#') || heading.contains(": ") && !is_derived;
            if !types.is_empty() {
                others.insert(heading + &types + " }");
            } else if has_conditions || !is_for_every(owner, &block["for"]) {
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
        for (item, block) in self.blocks(owner).filter(|(_, block)| block["trait"].is_null()) {
            let names = || self.items(&block["items"]).map(|it| text(&it["name"]));
            if !(is_flags && names().any(|name| name == "bits" || is_among(OF_FLAGS, name))) {
                blocks.entry(self.heading(item)).or_default().extend(self.members(&block["items"]));
            }
        }
        let mut lines = Vec::new();
        for (heading, members) in blocks.into_iter().filter(|(_, members)| !members.is_empty()) {
            let indent = if heading.contains(['<', '#']) { "    " } else { "" };
            lines.extend((!indent.is_empty()).then_some(heading));
            lines.extend(members.into_iter().map(|member| format!("{indent}{member}")));
        }
        lines
    }

    fn heading(&self, item: &Value) -> String {
        let (syntax, block) = (&self.syntax, &item["inner"]["impl"]);
        let of = match &block["trait"] {
            Value::Null => String::new(),
            of => format!("{}{} for ", word_if(&block["is_negative"], "!"), syntax.path(of)),
        };
        let (generics, ty) = (&block["generics"], syntax.ty(&block["for"]));
        // That trait is there only with its feature, and rustdoc does not say so of a derive.
        let gates = if of.starts_with("defmt::") { String::new() } else { attributes(item) };
        let (parameters, bounds) = (syntax.parameters(generics), syntax.where_clause(generics));
        format!("{gates}impl{parameters} {of}{ty}{bounds}")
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
            "struct" if can_grow(item) => {
                format!("struct {name}{}", self.tuple_fields(&it["kind"]))
            }
            "struct" => format!("struct {name}{}", self.fields(item, &it["kind"]["plain"])),
            "enum" => format!("enum {name}"),
            "variant" => {
                let value = it["discriminant"]["value"].as_str().map(Into::into).into_iter();
                name + &self.fields(item, &it["kind"]["struct"]) + &join(" = ", value, "")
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
            "constant" | "assoc_const" => {
                format!("const {name}: {}{}", syntax.ty(&it["type"]), join(" = ", value(it), ""))
            }
            "type_alias" | "assoc_type" => {
                let bounds = syntax.bounds(": ", &it["bounds"]);
                format!("type {name}{bounds}{}", syntax.after(" = ", &it["type"]))
            }
            "use" => format!("use {} as {name}", text(&it["source"])),
            _ => format!("{kind} {name}: {UNKNOWN}"),
        };
        attributes(item) + &declaration + &syntax.where_clause(&it["generics"])
    }

    /// All that a struct or a variant has. The order of `named` ones counts only in a fixed layout.
    fn fields(&self, item: &'a Value, named: &'a Value) -> String {
        if named.is_null() {
            return self.tuple_fields(&variant(&item["inner"]).1["kind"]);
        }
        let mut fields = Vec::from_iter(self.items(&named["fields"]).map(|it| self.member(it)));
        if !attributes(item).contains("repr(C") {
            fields.sort();
        }
        fields.extend((named["has_stripped_fields"] == true).then(|| "..".to_owned()));
        format!(" {{{} }}", join(" ", fields.into_iter(), ", "))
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

/// Whether a user must allow for variants or fields that it does not have yet.
fn can_grow(item: &Value) -> bool {
    let has_private_fields = &item["inner"]["struct"]["kind"]["plain"]["has_stripped_fields"];
    has_private_fields == true || list(&item["attrs"]).any(|it| it == "non_exhaustive")
}

/// Whether `ty` is `owner` with any arguments, and not only some of its instances.
fn is_for_every(owner: &Value, ty: &Value) -> bool {
    let path = &ty["resolved_path"];
    let arguments = || list(&path["args"]["angle_bracketed"]["args"]);
    let parameters = list(&variant(&owner["inner"]).1["generics"]["params"]);
    path["id"] == owner["id"]
        && arguments().count() == parameters.count()
        && arguments().all(|argument| match variant(argument) {
            ("type", it) => variant(it).0 == "generic",
            ("lifetime", it) => it != "'static",
            (_, it) => text(&it["expr"]).starts_with(char::is_uppercase),
        })
}

/// That of a constant, if rustdoc has it: a literal, or an integer that belongs to no type.
fn value(constant: &Value) -> impl Iterator<Item = String> {
    let forms = [&constant["const"]["value"], &constant["const"]["expr"], &constant["value"]];
    let value = forms.into_iter().find_map(Value::as_str);
    value.filter(|value| !matches!(*value, "_" | "{ _ }")).map(Into::into).into_iter()
}
