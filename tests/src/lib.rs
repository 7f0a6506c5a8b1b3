//! Tests that span several bareverbs crates.

// `inventory` names operating systems that not every compiler knows.
#![allow(unexpected_cfgs)]

#[cfg(feature = "conformance")]
pub mod conformance;
pub mod wire;

#[cfg(feature = "conformance")]
pub use conformance::backends::cards;

/// The pages that have Rust blocks, which are tested like any other example.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;

    #[doc = include_str!("../../docs/buffers.md")]
    struct Buffers;

    #[doc = include_str!("../../docs/fabric.md")]
    struct Fabric;

    #[doc = include_str!("../../docs/limits.md")]
    struct Limits;

    #[doc = include_str!("../../docs/network.md")]
    struct Network;

    #[doc = include_str!("../../docs/porting.md")]
    struct Porting;

    #[doc = include_str!("../../docs/simulation.md")]
    struct Simulation;

    #[doc = include_str!("../../docs/hosts.md")]
    struct Hosts;

    #[doc = include_str!("../../docs/links.md")]
    struct Links;

    #[doc = include_str!("../../docs/rdma-core.md")]
    struct RdmaCore;

    #[doc = include_str!("../../docs/management.md")]
    struct Management;

    #[doc = include_str!("../../docs/queues.md")]
    struct Queues;

    #[doc = include_str!("../../docs/sharing.md")]
    struct Sharing;
}
