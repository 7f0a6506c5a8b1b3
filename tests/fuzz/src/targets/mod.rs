//! One module for each target. That for the rings is beside the code that it borrows.

mod cm;
mod connectx;
mod fabric;
mod frames;
mod mad;
mod rings;
mod transport;

use crate::Target;

pub(crate) const ALL: [&Target; 8] = [
    &frames::TARGET,
    &transport::TARGET,
    &cm::TARGET,
    &mad::TARGET,
    &fabric::TARGET,
    &connectx::entries::TARGET,
    &connectx::commands::TARGET,
    &rings::TARGET,
];
