//! Prints what each thing in a `Capacity` costs in a software adapter's arena, on this machine.

use bareverbs::Capacity;
use bareverbs_roce::Config;

/// Changes one number of a capacity.
type Setter = fn(Capacity, u32) -> Capacity;

const THINGS: [(&str, Setter); 12] = [
    ("qps", Capacity::with_qps),
    ("queue_depth", Capacity::with_queue_depth),
    ("cqs", Capacity::with_cqs),
    ("cq_depth", Capacity::with_cq_depth),
    ("pds", Capacity::with_pds),
    ("regions", Capacity::with_regions),
    ("windows", Capacity::with_windows),
    ("srqs", Capacity::with_srqs),
    ("address_handles", Capacity::with_address_handles),
    ("listeners", Capacity::with_listeners),
    ("endpoints", Capacity::with_endpoints),
    ("agents", Capacity::with_agents),
];

fn main() {
    let bytes = |capacity| Config::new(capacity).arena_bytes();
    println!("{:16} {:6}", "Capacity::new()", bytes(Capacity::new()));
    for (name, with) in THINGS {
        // A mean over many, since each table is rounded up.
        let [few, many] = [64, 128].map(|count| bytes(with(Capacity::new(), count)));
        println!("{name:16} {:+6}", (many - few) / 64);
    }
}
