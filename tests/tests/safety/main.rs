//! Safe code cannot break the data path at run time. tests/compile-fail has what does not compile.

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
