//! Two software adapters in one thread.

use anyhow::Result;
use xshell::cmd;

use super::row::Goal;
use super::{Bench, CALLGRIND, Row, instructions};

const WRITES: u32 = 64_000;

pub(super) fn rows(bench: &Bench<'_>) -> Result<Vec<Row>> {
    let (sh, program) = (bench.project.shell()?, bench.program("engine")?);
    let [ours, floor] = bench.figures(&program, "bulk")?;
    let total = |writes: u32| {
        let (counter, writes) = (CALLGRIND.split(' '), writes.to_string());
        instructions(&cmd!(sh, "env {counter...} {program} small {writes}").read_stderr()?)
    };
    // The difference leaves out the set-up.
    let instructions = (total(2 * WRITES)? - total(WRITES)?) / f64::from(WRITES);
    let [many, few, many_bytes, few_bytes] = bench.figures(&program, "scale")?;
    Ok(vec![
        Row::new("One core: 64 KiB writes, ICRC on", ours, "Gb/s")
            .beside("two copies and two CRCs", floor)
            .aiming(Goal::RatioAtLeast(0.75)),
        Row::new("One core: 64 B writes in batches, both ends", instructions, "instructions")
            .aiming(Goal::AtMost(600.0)),
        Row::new("One core: 64 B writes on 10 of 10,000 QPs", many, "M/s")
            .beside("10 of 100", few)
            .aiming(Goal::RatioAtLeast(0.9)),
        Row::new("Memory for each of 10,000 QPs", many_bytes, "bytes")
            .beside("each of 100", few_bytes)
            .aiming(Goal::RatioAtMost(1.0)),
    ])
}
