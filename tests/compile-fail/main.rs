//! Each program has one mistake in each function, and the `.stderr` beside it has the errors.

#[test]
fn unsound_programs_do_not_compile() {
    trybuild::TestCases::new().compile_fail("programs/*.rs");
}
