//! Long messages to and from `xtask/guest/rmpp.c`, which describes them.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bareverbs::mad::{
    AgentConfig, Attribute, Class, Header, MadStatus, Method, Methods, Oui, Patience, Received,
};
use bareverbs::{AddressVector, Agent, MadAddress, Port};
use bareverbs_shim::HostDevice;
use zerocopy::IntoBytes;

const CLASS: Class = Class::new(0x30);
const AGENT: AgentConfig = AgentConfig::new(CLASS, 1)
    .with_oui(Oui::new(0x12_3456))
    .with_methods(Methods::NONE.with(Method::GET).with(Method::SEND))
    .with_rmpp(true)
    .with_datagrams(1024);
const HEADERS: usize = 40;
const QUESTION: u8 = 3;
const ANSWER: u8 = 7;

fn data(len: usize, step: u8) -> Vec<u8> {
    let byte = |at: usize| (at * usize::from(step) + at / 251).to_le_bytes()[0];
    (0..len).map(byte).collect()
}

/// RMPP's active flag has even a short message go with its length.
fn message(header: Header, data: &[u8]) -> Vec<u8> {
    let flags = u8::from(!data.is_empty());
    [header.as_bytes(), &[0, 0, flags], &[0; 10], &[0x12, 0x34, 0x56], data].concat()
}

fn receive(
    device: &mut HostDevice,
    agent: Agent,
    timeout: Duration,
) -> Result<(MadAddress, Vec<u8>)> {
    let mut room = vec![0; 1 << 18];
    match device.wait(timeout, |device| device.recv_mad(agent, &mut room))? {
        Received::Message { from, len } => Ok((from, room[..len].to_vec())),
        other => bail!("got {other:?}"),
    }
}

/// Answers `count` gets, and stays until the client says that it has the last answer.
pub(crate) fn serve(device: &mut HostDevice, count: usize, timeout: Duration) -> Result<()> {
    let agent = device.register_agent(Port::FIRST, &AGENT)?;
    println!("listening");
    for _ in 0..count {
        let (from, question) = receive(device, agent, timeout)?;
        let len = question.len() - HEADERS;
        ensure!(question[HEADERS..] == data(len, QUESTION), "a question of {len} bytes is damaged");
        let header = Header::of(&question)?.response(MadStatus::SUCCESS);
        device.send_mad(agent, &from, &message(header, &data(len, ANSWER)), Patience::DEFAULT)?;
        println!("answered {len} bytes");
    }
    let (_, farewell) = receive(device, agent, timeout)?;
    ensure!(Header::of(&farewell)?.method() == Method::SEND, "one question too many");
    println!("done");
    Ok(())
}

pub(crate) fn ask(
    device: &mut HostDevice,
    [own, server]: [IpAddr; 2],
    sizes: &[usize],
    timeout: Duration,
) -> Result<()> {
    let agent = device.register_agent(Port::FIRST, &AGENT)?;
    let to = MadAddress::new(AddressVector::new(Port::FIRST, own.into(), server.into()));
    let header = |method| Header::new(CLASS, 1, method, Attribute::new(0xff00));
    for &len in sizes {
        let question = message(header(Method::GET), &data(len, QUESTION));
        device.send_mad(agent, &to, &question, Patience::new(timeout / 5, 3))?;
        let (_, answer) = receive(device, agent, timeout)?;
        ensure!(answer[HEADERS..] == data(len, ANSWER), "the answer of {len} bytes is damaged");
        println!("asked {len} bytes");
    }
    device.send_mad(agent, &to, &message(header(Method::SEND), &[]), Patience::NONE)?;
    device.poll_now();
    println!("done");
    Ok(())
}
