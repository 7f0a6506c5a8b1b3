//! That each kind of break takes something from the listing, on what this compiler's rustdoc makes of it.

use xshell::{Shell, cmd};

use super::{listing, promises};

/// Some source, and a change to it: one text for another.
type Case = (&'static str, &'static str, &'static str);

const BREAKS: &[Case] = &[
    // Removed or renamed.
    ("pub fn f() {} pub fn g() {}", "pub fn g", "fn g"),
    ("pub fn f() {} pub fn g() {}", "pub fn g", "#[doc(hidden)] pub fn g"),
    ("pub struct S; impl S { pub fn f() {} }", "fn f", "fn g"),
    ("pub struct S { pub a: u8, pub b: u8 }", "pub b", "b"),
    ("pub enum E { A, B }", ", B", ""),
    ("pub enum E { A { a: u8 } }", "a:", "b:"),
    ("mod m { pub struct S; } pub use m::S; pub use m::S as T;", "pub use m::S as T;", ""),
    // Signatures and bounds.
    ("pub fn f(_: u8) {}", "u8", "u16"),
    ("pub fn f() -> Option<u8> { None }", "u8", "u16"),
    ("pub fn f(_: &[u8]) {}", "&", "&'static "),
    ("pub fn f(_: std::time::Instant) {} pub struct Instant;", "std::time::", ""),
    ("pub fn f() {}", "fn", "unsafe fn"),
    ("pub const fn f() {}", "const ", ""),
    ("pub struct S; impl S { pub fn f(&self) {} }", "&", "&mut "),
    ("pub fn f<T: Clone>(_: T) {}", "Clone", "Copy"),
    ("pub fn f<T>(_: T) where T: Clone {}", "Clone", "Clone + Send"),
    ("pub fn f(_: impl Fn(u8)) {}", "(u8)", "(u8) + 'static"),
    ("pub struct S<T>(T); impl<T> S<T> { pub fn f() {} }", "impl<T>", "impl<T: Copy>"),
    ("pub struct S<T = u8>(T);", " = u8", ""),
    ("pub type T = u8;", "u8", "u16"),
    // Traits that a type has.
    ("#[derive(Clone, Copy)] pub struct S;", ", Copy", ""),
    ("pub struct S(u8);", "u8", "std::cell::Cell<u8>"),
    ("pub struct S(*const u8); unsafe impl Send for S {}", "unsafe impl Send for S {}", ""),
    ("pub struct S<T>(T);", "(T)", "(std::sync::Arc<T>)"),
    ("pub struct S<T>(T); pub trait A {} impl<T> A for S<T> {}", "<T> A for S<T>", " A for S<u8>"),
    ("pub struct S<T = u8>(T); pub trait A {} impl<T> A for S<T> {}", "<T> A for S<T>", " A for S"),
    ("pub struct S<'a>(&'a u8); pub trait A {} impl A for S<'_> {}", "'_", "'static"),
    ("pub struct S; pub trait A { type T; } impl A for S { type T = u8; }", "u8", "u16"),
    ("pub trait A {} impl A for u8 {}", "impl A for u8 {}", ""),
    // Traits that a user implements.
    ("pub trait A { fn f(&self); }", "; }", "; fn g(&self); }"),
    ("pub trait A { fn f(&self) {} }", " {}", ";"),
    ("pub trait A { const N: u8 = 1; }", " = 1", ""),
    ("pub trait A { fn f(&self); }", "; }", "; fn g<T>(&self) {} }"),
    ("pub trait A {} mod m { pub trait Sealed {} }", "trait A", "trait A: m::Sealed"),
    ("pub trait A {}", "trait", "unsafe trait"),
    // Values and layouts.
    ("pub const N: usize = 1 << 4;", "4", "5"),
    ("pub const NAME: &str = \"x\";", "x", "y"),
    ("pub struct S; impl S { pub const N: u8 = 1; }", "1", "2"),
    ("pub enum E { A = 1, B }", "1", "2"),
    ("#[repr(C)] pub struct S { pub a: u8, pub b: u8 }", "a: u8, pub b", "b: u8, pub a"),
    ("#[repr(u8)] pub enum E { A }", "u8", "u16"),
    ("#[repr(C, align(16))] pub struct S(u8);", "16", "8"),
    // Room to grow.
    ("#[non_exhaustive] pub enum E { A }", "#[non_exhaustive]", ""),
    ("pub enum E { A { a: u8 } }", "A", "#[non_exhaustive] A"),
    ("pub struct S { pub a: u8 }", "u8", "u8, b: u8"),
    ("pub struct S { pub a: u8 }", "u8", "u8, pub b: u8"),
    ("pub struct S;", ";", " {}"),
    ("pub enum E { A }", "A", "A {}"),
    ("pub enum E { A }", "A", "A, B"),
    ("pub enum E { A }", "A", "A, #[doc(hidden)] B"),
    ("pub enum E { A { a: u8 } }", "u8", "u8, #[doc(hidden)] b: u8"),
    // Gates. Both features are on.
    ("pub fn f() {}", "pub", "#[cfg(feature = \"x\")] pub"),
    ("#[cfg(feature = \"x\")] pub fn f() {}", "\"x\"", "\"y\""),
    ("#[cfg(feature = \"x\")] pub mod m { pub fn f() {} }", "\"x\"", "\"y\""),
    ("mod m { pub fn f() {} } #[cfg(feature = \"x\")] pub use m::f;", "\"x\"", "\"y\""),
    ("pub struct S; impl S { #[cfg(feature = \"x\")] pub fn f() {} }", "\"x\"", "\"y\""),
    ("pub struct S; #[cfg(feature = \"x\")] impl S { pub fn f() {} }", "\"x\"", "\"y\""),
    ("pub struct S; pub trait A {} #[cfg(feature = \"x\")] impl A for S {}", "\"x\"", "\"y\""),
    ("pub trait A {} #[cfg(feature = \"x\")] impl A for u8 {}", "\"x\"", "\"y\""),
    ("#[cfg(any(feature = \"x\", not(test)))] pub fn f() {}", "any", "all"),
];

const ADDITIONS: &[Case] = &[
    ("pub fn f() {}", "{}", "{} pub fn g() {}"),
    ("pub struct S; impl S { pub fn g() {} }", "pub fn", "pub fn f() {} pub fn"),
    ("#[derive(Clone)] pub struct S;", "Clone", "Clone, Debug"),
    ("pub struct S(*const u8);", "*const ", ""),
    ("#[non_exhaustive] pub enum E { A }", "A", "A, B"),
    ("#[non_exhaustive] pub struct S { pub a: u8 }", "u8", "u8, pub b: u8"),
    ("pub trait A { fn f(&self); }", "; }", "; fn g(&self) {} }"),
];

const HARMLESS: &[Case] = &[
    ("pub fn f(old: u8) {}", "old", "new"),
    ("pub struct S { a: u8 }", "a: u8", "a: u16, b: u8"),
    ("pub struct S { pub a: u8, pub b: u8 }", "a: u8, pub b", "b: u8, pub a"),
    ("mod old { pub struct S; } pub use old::S; pub fn f(_: S) {}", "old", "new"),
    ("pub struct S; impl S { pub fn f() {} pub fn g() {} }", "{} pub", "{} } impl S { pub"),
    ("#[cfg(any(feature = \"x\", not(test)))] pub fn f() {}", "#", "\n  #"),
];

/// The listing of each source. They are modules of one crate, so that rustdoc runs once.
fn listings(sources: &[String]) -> Vec<String> {
    let modules = sources.iter().enumerate();
    let source: String = modules.map(|(n, it)| format!("pub mod case{n} {{ {it} }}\n")).collect();
    let sh = Shell::new().unwrap();
    let rustdoc = concat!(env!("CARGO_MANIFEST_DIR"), "/rustdoc-json.sh");
    let json = cmd!(sh, "{rustdoc} - --edition 2024 -A warnings -o -")
        .args(["-Z", "unstable-options", "--output-format", "json"])
        .args(["--cfg", "feature=\"x\"", "--cfg", "feature=\"y\""])
        .stdin(source)
        .read();
    let whole = listing::render(&serde_json::from_str(&json.unwrap()).unwrap()).unwrap();
    let of_case = |n| {
        let module = format!("case{n}::");
        let paragraphs = whole.split("\n\n").filter(|paragraph| paragraph.contains(&module));
        paragraphs.map(|paragraph| paragraph.trim_end().replace(&module, "") + "\n").collect()
    };
    (0..sources.len()).map(of_case).collect()
}

/// The cases whose listings, before and after the change, are not as `expected`.
fn exceptions(cases: &[Case], expected: fn(&str, &str) -> bool) -> Vec<Case> {
    let both = |&(source, from, to): &Case| {
        assert!(source.contains(from), "{source} has no {from}");
        [source.to_owned(), source.replace(from, to)]
    };
    let listings = listings(&Vec::from_iter(cases.iter().flat_map(both)));
    assert!(!listings.contains(&String::new()));
    let cases = cases.iter().zip(listings.chunks(2));
    cases.filter(|(_, pair)| !expected(&pair[0], &pair[1])).map(|(case, _)| *case).collect()
}

#[test]
fn every_break_takes_something_from_the_listing() {
    assert_eq!(exceptions(BREAKS, |old, new| !promises::lost(old, new).is_empty()), []);
}

#[test]
fn an_addition_only_adds() {
    let only_adds = |old: &str, new: &str| old != new && promises::lost(old, new).is_empty();
    assert_eq!(exceptions(ADDITIONS, only_adds), []);
}

#[test]
fn what_no_user_can_see_changes_nothing() {
    assert_eq!(exceptions(HARMLESS, |old, new| old == new), []);
}

#[test]
fn a_loss_is_named_with_its_owner_and_an_item_without_its_members() {
    let old = "struct A\n    is Send, Sync\n    fn f()\n\nstruct B\n    fn f()\n";
    let new = "struct A\n    is !Sync, Send\n\nstruct C\n    fn f()\n";
    assert_eq!(promises::lost(old, new), ["struct A > Sync", "struct A > fn f()", "struct B"]);
}

#[test]
fn a_gate_is_listed_as_it_was_written() {
    let gate = "#[cfg(all(any(test, feature = \"x\"), not(target_os = \"none\")))]";
    assert_eq!(listings(&[format!("{gate} pub fn f() {{}}")]), [format!("{gate} fn f()\n")]);
}
