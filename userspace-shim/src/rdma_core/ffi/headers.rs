//! Holds the declarations against the installed C headers, by compiling an assertion for each fact.

use std::io::Write;
use std::process::{Command, Stdio};

use super::{RdmaCm, Umad, Verbs, cm, extended, served, umad, verbs};

pub(super) struct Layout {
    pub(super) name: &'static str,
    /// For a type with no name in C: a struct, and the path to the member that has the type.
    pub(super) member: &'static [&'static str],
    pub(super) size: usize,
    pub(super) align: usize,
    /// Each field's name, offset and size.
    pub(super) fields: &'static [(&'static str, usize, usize)],
}

/// Headers add fields to the ends of these, which the functions that we call leave alone.
const GROW: [&str; 3] = ["struct ibv_port_attr", "struct ibv_device_attr_ex", "struct ibv_qp_ex"];
/// This one grows at its start, and only its end is declared.
const TAIL: &str = "struct verbs_context";

impl Layout {
    fn facts(&self) -> Vec<String> {
        let name = match self.member {
            [] => self.name.to_owned(),
            [outer, path @ ..] => format!("__typeof__(((struct {outer} *)0)->{})", path.join(".")),
        };
        let relation = if self.name == TAIL || GROW.contains(&self.name) { ">=" } else { "==" };
        let start =
            if self.name == TAIL { format!("sizeof({name}) - {}", self.size) } else { "0".into() };
        let mut facts = vec![
            format!("sizeof({name}) {relation} {}", self.size),
            format!("_Alignof({name}) == {}", self.align),
        ];
        for (field, offset, size) in self.fields.iter().filter(|field| !field.0.starts_with('_')) {
            let field = field.trim_start_matches("r#");
            facts.push(format!("offsetof({name}, {field}) == {start} + {offset}"));
            facts.push(format!("sizeof((({name} *)0)->{field}) == {size}"));
        }
        facts
    }
}

/// What the compiler says against `facts`.
fn objections(facts: &[String]) -> Option<String> {
    let headers = ["stddef.h", "infiniband/umad.h", "rdma/rdma_cma.h", "linux/vfio.h"];
    let mut program = headers.map(|header| format!("#include <{header}>\n")).concat();
    program.extend(facts.iter().map(|fact| format!("_Static_assert({fact}, \"{fact}\");\n")));
    let mut compiler = Command::new("cc")
        .args(["-fsyntax-only", "-x", "c", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("`cc` is missing: install gcc");
    let mut input = compiler.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || input.write_all(program.as_bytes()));
        compiler.wait_with_output().unwrap()
    });
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

#[test]
#[ignore = "needs cc and rdma-core's headers; `cargo xtask test` runs it"]
fn declarations_match_the_installed_rdma_core() {
    let layouts = [verbs::LAYOUTS, extended::LAYOUTS, served::LAYOUTS, cm::LAYOUTS, umad::LAYOUTS]
        .into_iter()
        .flatten()
        .flat_map(Layout::facts);
    let constants =
        [verbs::CONSTANTS, extended::CONSTANTS, served::CONSTANTS, cm::CONSTANTS, umad::CONSTANTS]
            .into_iter()
            .flatten();
    let facts: Vec<_> =
        layouts.chain(constants.map(|(name, value)| format!("{name} == {value}"))).collect();
    if let Some(objections) = objections(&facts) {
        panic!("{objections}");
    }

    let wrong = "sizeof(struct ibv_sge) == 15".to_owned();
    assert!(objections(std::slice::from_ref(&wrong)).is_some_and(|text| text.contains(&wrong)));

    Verbs::load().unwrap();
    RdmaCm::load().unwrap();
    Umad::load().unwrap();
}

#[test]
#[ignore = "needs cc and the headers; `cargo xtask test` runs it"]
fn requests_match_the_installed_vfio_header() {
    use crate::vfio::sys::{REQUESTS, code};

    let facts = REQUESTS.iter().map(|&(name, request)| format!("{name} == {}", code(request)));
    assert_eq!(objections(&Vec::from_iter(facts)), None);
}
