//! The ConnectX model as a PCI card of a machine. Its port is one end of a cable.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tempfile::TempDir;

use super::cable::{Mtu, Plug};
use crate::process::{Inbox, Process};
use crate::project::Project;
use crate::ui;

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// It serves one QEMU, and ends with it.
pub(crate) struct Card {
    server: Process,
    output: Inbox<String>,
    directory: TempDir,
}

impl Card {
    /// Builds the model's server, and says where it is.
    pub(crate) fn build(project: &Project) -> Result<PathBuf> {
        project.program("connectx-server")
    }

    /// Starts `server`. It writes a line for each command to `commands`, if that is given.
    pub(crate) fn start(
        server: &Path,
        plug: &Plug,
        mtu: Mtu,
        commands: Option<&Path>,
    ) -> Result<Self> {
        // A socket's path has room for 107 bytes, which the checkout or `TMPDIR` could exceed.
        let directory = TempDir::with_prefix_in("bareverbs-card-", "/tmp")?;
        let mut command = Command::new(server);
        command.arg("--socket").arg(directory.path().join("socket"));
        command.args(["--link", &plug.link(), "--mtu", &mtu.bytes().to_string()]);
        command.args(commands.into_iter().flat_map(|path| ["--commands".as_ref(), path]));
        let (server, _, output) = Process::spawn_piped(&mut command)?;
        let output = Inbox::fed_by(|deliver| {
            for line in BufReader::new(output).lines() {
                let line = line?;
                ui::log("card", &line);
                deliver(line);
            }
            Ok(())
        });
        let first = output.next(Instant::now() + TIME_LIMIT).context("starting the card")?;
        ensure!(first.as_deref() == Some("ready"), "the card's server did not start");
        Ok(Self { server, output, directory })
    }

    /// Adds the card to a machine with PCI, and gives that `ram_mib` of RAM which the card can reach.
    pub(crate) fn attach(&self, qemu: &mut Command, ram_mib: u32) {
        let socket = json!({ "type": "unix", "path": self.directory.path().join("socket") });
        // QEMU gives up on a reply after 5 seconds otherwise, which a busy machine can take.
        let timeout = TIME_LIMIT.as_secs() * 1000;
        let device =
            json!({ "driver": "vfio-user-pci", "socket": socket, "x-msg-timeout": timeout });
        qemu.args(["-m", &ram_mib.to_string(), "-machine", "memory-backend=ram"])
            .args(["-object", &format!("memory-backend-memfd,id=ram,size={ram_mib}M,share=on")])
            .args(["-device", &device.to_string()]);
    }

    /// Once its QEMU has ended, checks that the driver broke none of the model's rules. Gives the
    /// model's summary.
    pub(crate) fn finish(mut self) -> Result<String> {
        let (deadline, mut last) = (Instant::now() + TIME_LIMIT, String::new());
        while let Some(line) = self.output.next(deadline).context("waiting for the card to end")? {
            last = line;
        }
        let status = self.server.wait(TIME_LIMIT)?.context("the card's server did not exit")?;
        ensure!(status.success(), "the card's server ended with {status}");
        Ok(last)
    }
}
