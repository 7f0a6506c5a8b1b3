//! Has the C compiler check every declared offset, width, size and opcode against `mlx5_ifc.h`.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs, thread};

/// Each file holds one `layouts!` or `opcodes!`.
fn declared() -> Vec<Vec<Claim>> {
    macro_rules! layouts {
        ($($name:ident[$bits:literal] { $($field:ident = $offset:literal, $width:literal;)* })*) => {
            vec![$(
                Claim::Size(stringify!($name), $bits),
                $(Claim::Field(stringify!($name), stringify!($field), $offset, $width),)*
            )*]
        };
    }
    macro_rules! opcodes {
        ($($name:tt = $code:literal;)*) => { vec![$(Claim::Opcode(stringify!($name), $code),)*] };
    }
    vec![
        include!("../../src/ifc/layouts.rs"),
        include!("../../src/ifc/opcodes.rs"),
        include!("../../../../hal/mlx5/src/ifc/layouts.rs"),
        include!("../../../../hal/mlx5/src/ifc/opcodes.rs"),
    ]
}

enum Claim {
    Size(&'static str, usize),
    Field(&'static str, &'static str, usize, usize),
    Opcode(&'static str, u16),
}

impl Claim {
    /// As a C expression. The header has one `u8` for each bit.
    fn fact(&self, header: &str) -> String {
        match *self {
            Self::Size(name, bits) => format!("sizeof(struct mlx5_ifc_{name}_bits) == {bits}"),
            Self::Field(name, field, offset, width) => {
                let (of, field) = (format!("struct mlx5_ifc_{name}_bits"), spelling(header, field));
                let extent = match width {
                    0 => format!("sizeof({of}) == {offset}"),
                    _ => format!("sizeof((({of} *)0)->{field}) == {width}"),
                };
                format!("__builtin_offsetof({of}, {field}) == {offset} && {extent}")
            }
            // No Rust name can start with the 2 of `2ERR_QP`, so it is `TO_ERR_QP` or `_2ERR_QP`.
            Self::Opcode(name, code) => match name.strip_prefix("TO_") {
                Some(rest) => format!("MLX5_CMD_OP_2{rest} == {code}"),
                None => format!("MLX5_CMD_OP_{} == {code}", name.trim_start_matches('_')),
            },
        }
    }
}

/// A few fields have capitals in the header.
fn spelling(header: &str, field: &str) -> String {
    let lower = field.to_lowercase();
    if header.contains(&lower) {
        return lower;
    }
    let mut words = header.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.find(|word| word.eq_ignore_ascii_case(field)).map_or(lower, str::to_owned)
}

/// What the compiler says against `facts`.
fn objections(directory: &Path, facts: &[String]) -> Option<String> {
    let mut program = "typedef unsigned char u8;
        #define BIT(n) (1UL << (n))
        #define BIT_ULL(n) (1ULL << (n))
        #define DECLARE_FLEX_ARRAY(type, name) type name[0]
        #include <mlx5_ifc.h>\n"
        .to_owned();
    program.extend(facts.iter().map(|fact| format!("_Static_assert({fact}, \"{fact}\");\n")));
    let mut compiler = Command::new("cc")
        .args(["-fsyntax-only", "-x", "c", "-", "-I"])
        .arg(directory)
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("`cc` is missing: install gcc");
    let mut input = compiler.stdin.take().unwrap();
    let output = thread::scope(|scope| {
        scope.spawn(move || input.write_all(program.as_bytes()));
        compiler.wait_with_output().unwrap()
    });
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

#[test]
#[ignore = "needs cc, and MLX5_HEADERS to name the kernel's include/linux/mlx5; `cargo xtask test` runs it"]
fn offsets_and_opcodes_match_the_kernels_header() {
    let directory = env::var_os("MLX5_HEADERS").expect("MLX5_HEADERS is not set");
    let directory = Path::new(&directory);
    let header = fs::read_to_string(directory.join("mlx5_ifc.h")).expect("mlx5_ifc.h is missing");
    let facts: Vec<_> = declared().iter().flatten().map(|claim| claim.fact(&header)).collect();
    if let Some(objections) = objections(directory, &facts) {
        panic!("{objections}");
    }
    println!("{} claims hold", facts.len());

    let wrong = [
        Claim::Size("qpc", 0x700),
        Claim::Field("qpc", "ST", 0x9, 0x8),
        Claim::Field("qpc", "ST", 0x8, 0x7),
        Claim::Field("qpc", "ST", 0x8, 0),
        Claim::Opcode("TO_ERR_QP", 0x508),
    ];
    for fact in wrong.map(|claim| claim.fact(&header)) {
        let objections = objections(directory, std::slice::from_ref(&fact));
        assert!(objections.is_some_and(|text| text.contains("static assertion failed")), "{fact}");
    }
}
