//! One module for each target. That for the rings is beside the code that it borrows.

mod cm;
mod connectx;
mod frames;
mod mad;
mod transport;

use crate::Target;

pub(crate) const ALL: [&Target; 6] = [
    &frames::TARGET,
    &transport::TARGET,
    &cm::TARGET,
    &mad::TARGET,
    &connectx::TARGET,
    &crate::link::shm::TARGET,
];
