//! The software adapter and the connection manager, on the simulated fabric.

mod addresses;
mod agents;
mod arena;
mod congestion;
mod connections;
mod extensions;
mod fabric;
mod failover;
mod handshake;
mod kv;
mod limits;
mod loopback;
mod loss;
mod malformed;
mod model;
mod partitions;
mod pingpong;
mod ports;
mod protection;
mod raw;
mod requester;
mod responder;
mod rmpp;
mod rping;
mod script;
mod secrets;
mod shortcuts;
mod unreliable;

use bareverbs_tests::wire::{packet, support};
use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run, unless `PROPTEST_CASES` or `PROPTEST_RNG_SEED` asks for others.
fn seeded(cases: u32) -> Config {
    let rng_seed = RngSeed::Fixed(4791);
    Config {
        cases,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 2000,
        ..Config::default()
    }
}
