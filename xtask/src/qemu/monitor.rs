//! QMP, the protocol that controls a running QEMU.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::emulator::escape;

const REPLY_LIMIT: Duration = Duration::from_secs(30);

pub(crate) struct Monitor(TempDir);

impl Monitor {
    /// Makes the machine that `command` starts listen to the result.
    pub(super) fn attach(command: &mut Command) -> Result<Self> {
        // A socket's path has room for 107 bytes, which the checkout or `TMPDIR` could exceed.
        let monitor = Self(TempDir::with_prefix_in("bareverbs-", "/tmp")?);
        command.args(["-qmp", &format!("unix:{},server=on,wait=off", escape(monitor.socket()))]);
        Ok(monitor)
    }

    /// Plugs the cable in or pulls it out, as the machine's NIC sees it.
    pub(crate) fn set_link(&self, up: bool) -> Result<()> {
        self.execute("set_link", &json!({ "name": "cable", "up": up }))
    }

    /// Writes the frames that cross the cable from now on to `pcap`.
    pub(crate) fn start_recording(&self, pcap: &Path) -> Result<()> {
        let file = pcap.to_string_lossy();
        let filter =
            json!({ "qom-type": "filter-dump", "id": "excerpt", "netdev": "cable", "file": file });
        self.execute("object-add", &filter)
    }

    pub(crate) fn stop_recording(&self) -> Result<()> {
        self.execute("object-del", &json!({ "id": "excerpt" }))
    }

    fn execute(&self, command: &str, arguments: &Value) -> Result<()> {
        let mut stream = UnixStream::connect(self.socket()).context("cannot reach QEMU")?;
        stream.set_read_timeout(Some(REPLY_LIMIT))?;
        let mut lines = BufReader::new(stream.try_clone()?).lines();
        for request in [
            json!({ "execute": "qmp_capabilities" }),
            json!({ "execute": command, "arguments": arguments }),
        ] {
            stream.write_all(request.to_string().as_bytes())?;
            // The greeting and events come between the replies.
            loop {
                let Some(line) = lines.next() else { bail!("QEMU did not answer {request}") };
                let reply: Value = serde_json::from_str(&line?)?;
                ensure!(reply.get("error").is_none(), "QEMU refused {request}: {reply}");
                if reply.get("return").is_some() {
                    break;
                }
            }
        }
        Ok(())
    }

    fn socket(&self) -> PathBuf {
        self.0.path().join("qmp")
    }
}
