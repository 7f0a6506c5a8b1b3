//! The instructions of a raw post and poll, beside those of C on libmlx5, all on the ConnectX model.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use xshell::cmd;

use super::row::Goal;
use super::{Bench, CALLGRIND, Row, instructions};
use crate::checks::command::quoted;
use crate::checks::connectx::{GID_INDEX, load};
use crate::qemu::{Cable, Card, Firmware, Guest, Mtu};
use crate::setup::Lab;

/// Enough for several laps of every ring.
const REQUESTS: u32 = 512;
const TIME_LIMIT: Duration = Duration::from_secs(600);

/// Each program has wrappers of these names round its post and its poll.
const ONLY_WRAPPERS: &str = "'--toggle-collect=*counted_*'";
/// Our driver takes no lock and copies no entry to the BlueFlame page, so libmlx5 is spared both.
const LEAN: &str = "MLX5_SINGLE_THREADED=1 MLX5_SHUT_UP_BF=1";

/// The length of a list, and the names of its rows.
const LISTS: [(u32, &str, &str); 2] = [
    (1, "Shim: raw post and poll, singly", "ConnectX: raw post and poll, singly"),
    (16, "Shim: raw post and poll, in lists of 16", "ConnectX: raw post and poll, in lists of 16"),
];

pub(super) fn rows(bench: &Bench<'_>) -> Result<Vec<Row>> {
    let (project, sh) = (bench.project, bench.project.shell()?);
    let (lab, ours) = (Lab::prepare(project)?, bench.program("posting")?);
    let c = project.target.join("posting-c");
    cmd!(sh, "cc -O2 -Wall -Werror -o {c} tests/bench/c/posting.c -libverbs").run()?;

    let cable = Cable::new()?;
    let card = Card::start(&Card::build(project)?, &cable.board_end(), Mtu::Standard, None)?;
    let mut guest = Guest::boot_with_card(&lab, &card, &[], "")?;
    load(&lab, &mut guest, Firmware::ADDRESS)?;

    let mut rows = Vec::new();
    for (list, shim_work, driver_work) in LISTS {
        let counted = |program: &Path, words: &str| {
            let program = quoted(&program.to_string_lossy());
            format!("{CALLGRIND} {ONLY_WRAPPERS} {program} {list} {} {words}", REQUESTS / list)
        };
        let mut on_libmlx5 = |program: &Path, mode: &str| {
            let command = counted(program, &format!("{mode} mlx5_0 {GID_INDEX}"));
            let output = guest.run_within(&format!("{LEAN} {command}"), TIME_LIMIT)?;
            output.expect_success().with_context(|| format!("`{command}`:\n{}", output.text))?;
            for_each_request(&output.text)
        };
        let [classic, extended] = [on_libmlx5(&c, "classic")?, on_libmlx5(&c, "extended")?];
        let (shim, command) = (on_libmlx5(&ours, "shim")?, counted(&ours, "connectx"));
        let driver = for_each_request(&cmd!(sh, "sh -c {command}").read_stderr()?)?;
        let (calls, least) = if extended < classic {
            ("libmlx5, ibv_wr_* and ibv_start_poll", extended)
        } else {
            ("libmlx5, ibv_post_send and ibv_poll_cq", classic)
        };
        rows.extend([
            Row::new(shim_work, shim, "instructions")
                .beside("the same calls from C", classic)
                .aiming(Goal::AtMost(40.0)),
            Row::new(driver_work, driver, "instructions")
                .beside(calls, least)
                .aiming(Goal::RatioAtMost(1.0)),
        ]);
    }
    guest.run_within("busybox rmmod mlx5_ib mlx5_core", TIME_LIMIT)?.expect_success()?;
    guest.power_off()?;
    card.finish().map(|_| rows)
}

fn for_each_request(report: &str) -> Result<f64> {
    Ok(instructions(report)? / f64::from(REQUESTS))
}
