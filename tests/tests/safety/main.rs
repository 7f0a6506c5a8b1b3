//! Safe code cannot break the data path: what does not compile, and what holds at run time.

mod completions;
mod exposure;
mod faulty;
mod forgetting;
mod lanes;
mod last_wqe;
mod mixing;
mod mock;
mod panics;
mod quitting;
mod threads;
mod tokens;

use bareverbs_tests::wire::support;

/// Each program has one mistake in each function, and the `.stderr` beside it has the errors.
#[test]
fn unsound_programs_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/safety/compile_fail/*.rs");
}
