//! The shim's private code for shared-memory rings, compiled here at the paths that it expects.
//! Nothing public lends a ring's memory, and nothing should.

pub(crate) mod shm;
#[path = "../../../../userspace-shim/src/link/sys"]
mod sys {
    pub(super) mod shared;
}
