//! Agents that Linux runs.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use bareverbs::mad::{AgentConfig, Header, Patience, Received};
use bareverbs::provider::{MadService, Notice};
use bareverbs::{Agent, Error, Instant, MadAddress, Port, Result, Status};
use rustix::event::epoll;
use zerocopy::IntoBytes;

use super::address;
use super::file::{AgentId, Delivery, PortFile};
use super::mailbox::{Mailbox, SILENCE};
use super::sysfs::Sysfs;
use crate::rdma_core::errno::{self, REMOVED};
use crate::rdma_core::ffi::Umad;

/// The most messages that one poll reads from a port.
const BURST: usize = 64;
const UNKNOWN: Error = Error::new(Status::InvalidHandle, "agent");

/// An adapter's agents. A port is open while it has any.
pub(in crate::rdma_core) struct Service {
    umad: &'static Umad,
    adapter: CString,
    pub(in crate::rdma_core) sysfs: Sysfs,
    files: Vec<PortFile>,
    agents: Vec<Registration>,
    /// An epoll set of the files.
    set: OwnedFd,
}

struct Registration {
    handle: Agent,
    port: Port,
    id: AgentId,
    mailbox: Mailbox,
}

impl Service {
    pub(in crate::rdma_core) fn new(adapter: &str) -> io::Result<Self> {
        Ok(Self {
            umad: Umad::load()?,
            adapter: CString::new(adapter)?,
            sysfs: Sysfs::of(adapter),
            files: Vec::new(),
            agents: Vec::new(),
            set: epoll::create(epoll::CreateFlags::CLOEXEC)?,
        })
    }

    /// Reads what has come, and gives the next deadline.
    pub(in crate::rdma_core) fn poll(
        &mut self,
        now: Instant,
        notify: &mut dyn FnMut(Notice),
    ) -> Option<Instant> {
        let Self { files, agents, sysfs, .. } = self;
        let mut is_more = false;
        files.retain(|file| {
            file.acknowledge();
            for _ in 0..BURST {
                match file.recv() {
                    Ok(Some(delivery)) => deliver(delivery, file.port, agents, sysfs, notify),
                    Ok(None) => return true,
                    // It would stay readable for ever. Its requests end at their deadlines.
                    Err(error) => {
                        log::warn!("port {} takes no more MADs: {error}", file.port);
                        (error.status() == Status::DeviceRemoved).then(|| notify(Notice::Removed));
                        return false;
                    }
                }
            }
            is_more = true;
            true
        });
        for agent in agents.iter_mut() {
            agent.mailbox.expire(now).then(|| notify(Notice::Mad(agent.handle)));
        }
        if is_more { Some(now) } else { agents.iter().filter_map(|it| it.mailbox.deadline()).min() }
    }

    fn close_idle_ports(&mut self) {
        self.files.retain(|file| self.agents.iter().any(|agent| agent.port == file.port));
    }
}

fn deliver(
    Delivery { agent, errno, was_patient, address, message }: Delivery,
    port: Port,
    agents: &mut [Registration],
    sysfs: &Sysfs,
    notify: &mut dyn FnMut(Notice),
) {
    let Some(agent) = agents.iter_mut().find(|it| (it.port, it.id) == (port, agent)) else {
        return;
    };
    let (peer, mailbox) = (address::from_c(&address, port, sysfs), &mut agent.mailbox);
    let is_kept = match errno {
        None => mailbox.on_message(peer, message),
        Some(libc::ETIMEDOUT) => mailbox.on_failure(peer, message, was_patient, SILENCE),
        Some(errno) => {
            mailbox.on_failure(peer, message, was_patient, errno::error(errno, "the MAD"))
        }
    };
    if is_kept {
        notify(Notice::Mad(agent.handle));
    } else {
        log::debug!("dropped a MAD that is unmatched or finds its agent full: {peer}");
    }
}

fn file_of(files: &[PortFile], port: Port) -> Result<&PortFile> {
    files.iter().find(|file| file.port == port).ok_or(REMOVED)
}

impl MadService for Service {
    fn register(&mut self, handle: Agent, port: Port, config: &AgentConfig) -> Result<()> {
        if self.agents.iter().all(|agent| agent.port != port) {
            self.files.push(PortFile::open(self.umad, &self.adapter, port, self.set.as_fd())?);
        }
        let id = file_of(&self.files, port)?
            .register(config)
            .inspect_err(|_| self.close_idle_ports())?;
        self.agents.push(Registration { handle, port, id, mailbox: Mailbox::new(*config) });
        Ok(())
    }

    fn unregister(&mut self, handle: Agent) {
        for agent in self.agents.extract_if(.., |agent| agent.handle == handle) {
            file_of(&self.files, agent.port).into_iter().for_each(|file| file.unregister(agent.id));
        }
        self.close_idle_ports();
    }

    fn send(
        &mut self,
        handle: Agent,
        to: &MadAddress,
        header: &Header,
        rest: &[u8],
        patience: Patience,
    ) -> Result<()> {
        let agent = self.agents.iter_mut().find(|agent| agent.handle == handle).ok_or(UNKNOWN)?;
        let (file, id) = (file_of(&self.files, agent.port)?, agent.id);
        let (address, message) =
            (address::to_c(to, &self.sysfs)?, [header.as_bytes(), rest].concat());
        let send = |message: &[u8], patience| file.send(id, address, message, patience);
        agent.mailbox.send(to, (*header, message), patience, send)
    }

    fn recv(&mut self, handle: Agent, into: &mut [u8]) -> Result<Option<Received>> {
        let agent = self.agents.iter_mut().find(|agent| agent.handle == handle).ok_or(UNKNOWN)?;
        Ok(agent.mailbox.take(into))
    }
}

/// It is readable while [`poll`](Self::poll) has something to read.
impl AsFd for Service {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.set.as_fd()
    }
}
