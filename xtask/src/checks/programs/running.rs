//! Somebody else's program as a process on the host.

use std::fs;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use crate::process::Process;
use crate::qemu::Output;
use crate::ui;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const LOG_PREFIX: &str = "bareverbs[";

pub(crate) struct Running {
    line: String,
    process: Process,
    output: NamedTempFile,
}

impl Running {
    /// Starts `command` with the words of `line` added.
    pub(crate) fn start(command: &mut Command, line: &str) -> Result<Self> {
        let output = NamedTempFile::new()?;
        let file = || output.as_file().try_clone();
        command.args(line.split_whitespace()).stdin(Stdio::null()).stdout(file()?).stderr(file()?);
        Ok(Self { line: line.to_owned(), process: Process::spawn(command)?, output })
    }

    /// Waits until the program listens on a TCP port, or through librdmacm, or has joined a group.
    pub(crate) fn wait_until_ready(&mut self, tcp_port: u16) -> Result<()> {
        let deadline = Instant::now() + TIME_LIMIT;
        let is_logged =
            |text: &str| text.contains("]: listening on ") || text.contains("]: joined ");
        while !is_logged(&self.text()) && !is_listening(tcp_port) {
            if self.process.wait(Duration::from_millis(10))?.is_some() || Instant::now() > deadline
            {
                bail!("`{}` never became ready:\n{}", self.line, self.text());
            }
        }
        Ok(())
    }

    /// Waits for the end, and has `check` judge it. All the output is shown only if that fails.
    pub(crate) fn finish<T>(mut self, check: impl FnOnce(&Output) -> Result<T>) -> Result<T> {
        let (status, all) = (self.process.wait(TIME_LIMIT)?, self.text());
        let own = all.split_inclusive('\n').filter(|line| !line.starts_with(LOG_PREFIX));
        let verdict = status.context("it did not end").and_then(|status| {
            let code = status.code().with_context(|| format!("it ended with {status}"))?;
            check(&Output { status: code.try_into()?, text: own.collect() })
        });
        verdict
            .inspect_err(|_| ui::log_briefly("program", &all))
            .with_context(|| format!("`{}`", self.line))
    }

    /// The same for a server, which is not waited for if its client has failed.
    pub(crate) fn conclude<T>(
        self,
        client: Result<T>,
        check: impl FnOnce(&Output) -> Result<()>,
    ) -> Result<T> {
        let result = client.inspect_err(|_| ui::log_briefly("server", &self.text()))?;
        self.finish(check).map(|()| result)
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path()).unwrap_or_default()).into_owned()
    }
}

fn is_listening(port: u16) -> bool {
    const LISTEN: &str = "0A";
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(fs::read_to_string);
    let (mut rows, port) =
        (tables.iter().flatten().flat_map(|it| it.lines()), format!(":{port:04X}"));
    rows.any(|row| {
        matches!(Vec::from_iter(row.split_whitespace())[..], [_, local, _, LISTEN, ..] if local.ends_with(&port))
    })
}

pub(crate) fn free_tcp_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

/// While this is bound, the kernel gives its port to nobody else.
pub(crate) fn reserve_udp_port() -> Result<UdpSocket> {
    Ok(UdpSocket::bind("127.254.0.1:0")?)
}

/// The options for a server at 127.0.0.1 and a client at 127.0.0.2, and what reserves their port.
pub(crate) fn udp_ends() -> Result<([String; 2], UdpSocket)> {
    let reserved = reserve_udp_port()?;
    let port = reserved.local_addr()?.port();
    Ok(([1, 2].map(|host| format!("--link=udp:{port} --addr=127.0.0.{host}")), reserved))
}
