//! Adapters that share a card through shared memory, in this process and in others.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, process, thread};

use bareverbs::mad::{AgentConfig, Attribute, Class, Header, MadStatus, Method, Methods, Patience};
use bareverbs::{
    AddressVector, Capacity, ConnectParams, Endpoint, MadAddress, Port, QpConfig, QpSizes,
    RejectReason, Result, Status,
};
use bareverbs_hal::Link;
use bareverbs_shim::link::ShmLink;
use bareverbs_shim::{HostDevice, Options, SOFTWARE_ADAPTER};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::rig::{A, B, LONG, PORT, Queues};

/// Options for a fabric that no other test has.
fn fabric(test: &str) -> Options {
    Options::new().with_link(format!("shm:test-{}-{test}", process::id()).parse().unwrap())
}

fn open(options: &Options) -> HostDevice {
    options.open(SOFTWARE_ADAPTER).unwrap()
}

fn status<T>(result: Result<T>) -> Option<Status> {
    result.err().map(|error| error.status())
}

/// A process that runs [`echo`], and is killed when this is dropped.
struct Server(Child);

impl Server {
    fn start(options: &Options, port: u16) -> io::Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.args(["--ignored", "--exact", "--nocapture", "shm::echo"]);
        options.pass_to(command.env("ECHO_PORT", port.to_string()))?;
        let mut server = Self(command.stdout(Stdio::piped()).spawn()?);
        let output = server.0.stdout.as_mut().unwrap();
        assert!(BufReader::new(output).lines().any(|line| line.unwrap().contains("listening")));
        Ok(server)
    }

    /// How often its threads have been switched out, which is at least once for each sleep.
    fn sleeps(&self) -> u64 {
        let tasks = fs::read_dir(format!("/proc/{}/task", self.0.id())).unwrap();
        let count = |status: String| {
            let line =
                status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
            line.unwrap().trim().parse::<u64>().unwrap()
        };
        tasks
            .map(|task| count(fs::read_to_string(task.unwrap().path().join("status")).unwrap()))
            .sum()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
#[ignore = "the other tests run it, as their peer"]
fn echo() -> io::Result<()> {
    let port: u16 = env::var("ECHO_PORT").expect("a port from the parent").parse().unwrap();
    let mut device = Options::from_env()?.open(SOFTWARE_ADAPTER)?;
    let listener = device.listen(([0; 4], port), 1)?;
    println!("listening");
    let (queues, endpoint) = (Queues::new(&mut device)?, device.wait_request(listener, LONG)?);
    device.accept(endpoint, queues.qp, &ConnectParams::new())?;
    loop {
        queues.receive(&mut device, 1 << 20)?;
        let mut received = device.wait_completion(queues.cq, LONG)?;
        if received.result().is_err() {
            return Ok(());
        }
        let len = received.byte_len();
        queues.send(&mut device, &received.take_buffer().unwrap()[..len])?;
        device.wait_completion(queues.cq, LONG).map(drop)?;
    }
}

fn connect(device: &mut HostDevice, port: u16) -> Result<(Queues, Endpoint)> {
    let queues = Queues::new(device)?;
    let endpoint = device.connect(queues.qp, (A, port), &ConnectParams::new())?;
    device.wait_connected(endpoint, LONG).map(|()| (queues, endpoint))
}

fn check_echo(device: &mut HostDevice, queues: Queues, len: usize) -> Result<()> {
    let message = Vec::from_iter((0..len).map(|at| (at % 251).to_le_bytes()[0]));
    queues.receive(device, len)?;
    queues.send(device, &message)?;
    for _ in 0..2 {
        let mut done = device.wait_completion(queues.cq, LONG)?;
        done.result()?;
        assert!(*done.take_buffer().unwrap() == *message);
    }
    Ok(())
}

#[test]
fn one_process_talks_to_several_at_its_own_address() -> io::Result<()> {
    let options = fabric("several");
    let ports = [PORT, PORT + 1, PORT + 2];
    let _servers = ports.map(|port| Server::start(&options, port).unwrap());
    let mut device = open(&options);
    for (queues, _) in ports.map(|port| connect(&mut device, port).unwrap()) {
        check_echo(&mut device, queues, 1)?;
        check_echo(&mut device, queues, 1 << 20)?;
    }
    assert_eq!(device.adapter().unwrap().link().counters().dropped.total(), 0);
    Ok(())
}

#[test]
fn another_address_on_the_fabric_is_another_card() -> io::Result<()> {
    let options = fabric("cards");
    let _server = Server::start(&options, PORT)?;
    let mut device = open(&options.with_address(B));
    device.listen((B, PORT), 1)?;
    let (queues, _) = connect(&mut device, PORT)?;
    Ok(check_echo(&mut device, queues, 5000)?)
}

#[test]
fn lost_frames_are_sent_again_and_processes_share_a_capture() -> io::Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let options = fabric("loss").with_loss(0.02, 1);
    let captured = options.clone().with_capture(file.path());
    let servers = [PORT, PORT + 1].map(|port| Server::start(&captured, port).unwrap());
    let device = &mut open(&options);
    for (queues, _) in [PORT, PORT + 1].map(|port| connect(device, port).unwrap()) {
        check_echo(device, queues, 400_000)?;
    }
    assert!(device.adapter().unwrap().link().counters().dropped.lost > 0);
    drop(servers);

    let mut capture = pcap_file::pcap::PcapReader::new(file.reopen()?).unwrap();
    let mut bytes = 0;
    while let Some(Ok(packet)) = capture.next_packet() {
        assert_eq!(packet.data[6..12], [2, 0, 127, 0, 0, 1]);
        bytes += packet.data.len();
    }
    assert!(bytes > 4 * 400_000, "{bytes}");
    Ok(())
}

#[test]
fn a_killed_process_disconnects_its_peers_and_frees_its_port() -> io::Result<()> {
    let options = fabric("killed");
    let (server, mut device) = (Server::start(&options, PORT)?, open(&options));
    let (_, endpoint) = connect(&mut device, PORT)?;
    assert_eq!(status(device.listen((A, PORT), 1)), Some(Status::AddressInUse));
    drop(server);
    device.wait_disconnected(endpoint, LONG)?;

    let _server = Server::start(&options, PORT)?;
    let (queues, _) = connect(&mut device, PORT)?;
    Ok(check_echo(&mut device, queues, 100)?)
}

#[test]
fn an_idle_process_is_not_woken() -> io::Result<()> {
    let options = fabric("idle");
    let (server, mut device) = (Server::start(&options, PORT)?, open(&options));
    let (queues, _) = connect(&mut device, PORT)?;
    check_echo(&mut device, queues, 1)?;
    let before = server.sleeps();
    assert_eq!(status(device.wait_event(Duration::from_millis(500))), Some(Status::Timeout));
    // Its last acknowledgement and its timers may still have been on their way.
    assert!(server.sleeps() - before < 10);
    Ok(())
}

#[test]
fn a_port_with_no_listener_refuses_with_nobody_else_running() -> Result<()> {
    let options = fabric("refusal");
    let (_never_polled, mut device) = (open(&options), open(&options));
    let qp = Queues::new(&mut device)?.qp;
    let endpoint = device.connect(qp, (A, PORT), &ConnectParams::new())?;
    assert!(device.wait_connected(endpoint, LONG).is_err());
    assert_eq!(device.endpoint(endpoint)?.reject_reason(), Some(RejectReason::NO_LISTENER));
    Ok(())
}

#[test]
fn ports_are_reserved_by_kind_and_within_a_fabric() -> Result<()> {
    let options = fabric("ports");
    let (mut a, mut b, mut apart) = (open(&options), open(&options), open(&fabric("apart")));
    let listener = a.listen((A, 0), 1)?;
    let address = a.listener_address(listener)?;
    assert_eq!(status(b.listen(address, 1)), Some(Status::AddressInUse));
    apart.listen(address, 1)?;
    b.listen_datagrams(address, 1)?;
    assert_eq!(status(a.listen_datagrams(address, 1)), Some(Status::AddressInUse));
    a.destroy_listener(listener)?;
    b.listen(address, 1).map(drop)
}

#[test]
fn qp_numbers_differ_across_adapters_however_often_slots_are_reused() -> Result<()> {
    let options = fabric("numbers").with_capacity(Capacity::host().with_qps(1 << 15));
    let mut tops = Vec::new();
    for device in &mut [(); 4].map(|()| open(&options)) {
        let (pd, cq) = (device.create_pd()?, device.create_cq(4)?);
        for _ in 0..8 {
            let qp = device.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(1, 1)))?;
            tops.push(device.qpn(qp)?.get() >> 16);
            device.destroy_qp(qp)?;
        }
    }
    tops.dedup();
    assert_eq!(tops.len(), 4);
    let too_many = options.with_capacity(Capacity::host().with_qps((1 << 15) + 1));
    assert!(too_many.open(SOFTWARE_ADAPTER).unwrap_err().to_string().contains("32,768"));
    Ok(())
}

#[test]
fn a_request_finds_its_agent_and_the_response_its_asker() -> Result<()> {
    const CLASS: Class = Class::new(0x09);
    let options = fabric("agents");
    let (mut asker, mut bystander, mut server) = (open(&options), open(&options), open(&options));
    let serves = |method| AgentConfig::new(CLASS, 1).with_methods(Methods::NONE.with(method));
    let getter = server.register_agent(Port::FIRST, &serves(Method::GET))?;
    let taken = bystander.register_agent(Port::FIRST, &serves(Method::GET));
    assert_eq!(status(taken), Some(Status::AddressInUse));
    bystander.register_agent(Port::FIRST, &serves(Method::SET))?;

    let agent = asker.register_agent(Port::FIRST, &AgentConfig::new(CLASS, 1))?;
    let to = MadAddress::new(AddressVector::new(Port::FIRST, A.into(), A.into()));
    let request = Header::new(CLASS, 1, Method::GET, Attribute::new(0x20));
    asker.send_mad(agent, &to, zerocopy::IntoBytes::as_bytes(&request), Patience::DEFAULT)?;
    asker.poll_now();
    let mut mad = [0; 256];
    let _ = server.wait_mad(getter, &mut mad, LONG)?;
    let response = Header::of(&mad)?.response(MadStatus::new(0)).with_modifier(77);
    server.send_mad(getter, &to, zerocopy::IntoBytes::as_bytes(&response), Patience::NONE)?;
    server.poll_now();
    let _ = asker.wait_mad(agent, &mut mad, LONG)?;
    assert_eq!(Header::of(&mad)?.modifier(), 77);

    server.destroy_agent(getter)?;
    bystander.register_agent(Port::FIRST, &serves(Method::GET)).map(drop)
}

/// Two bare links, and a way to send from the first to the second.
fn links(test: &str) -> [ShmLink; 2] {
    [A, B].map(|ip| ShmLink::open(&format!("test-{}-{test}", process::id()), ip.into()).unwrap())
}

fn send(from: &mut ShmLink, to: &ShmLink) -> bool {
    let sent = from.transmit(4000, |frame| frame[..6].copy_from_slice(&to.mac().octets()));
    from.flush();
    sent.is_ok()
}

fn drain(link: &mut ShmLink) -> usize {
    link.carrier();
    let count = std::iter::from_fn(|| link.receive(|_| ())).count();
    link.flush();
    count
}

fn is_readable(link: &ShmLink) -> bool {
    poll(&mut [PollFd::new(link, PollFlags::IN)], Some(&Timespec::default())).unwrap() > 0
}

#[test]
fn only_a_link_that_prepares_to_sleep_is_signalled() {
    let [mut a, mut b] = links("signals");
    assert!(send(&mut a, &b) && is_readable(&b));
    assert_eq!(drain(&mut b), 1);
    assert!(send(&mut a, &b) && !is_readable(&b));
    assert!(b.prepare_sleep());
    assert_eq!(drain(&mut b), 1);
    assert!(!b.prepare_sleep() && !is_readable(&b));
    assert!(send(&mut a, &b) && is_readable(&b));
    assert_eq!(drain(&mut b), 1);
    assert!(!is_readable(&b));
}

#[test]
fn a_full_ring_holds_its_writer_back_but_not_for_ever() {
    let [mut a, mut b] = links("full");
    let sent = (0..1000).take_while(|_| send(&mut a, &b)).count();
    // A test that is itself held up for long enough sees drops already.
    if a.counters().dropped.overrun == 0 {
        assert!(!a.prepare_sleep() && !is_readable(&a));
        assert_eq!(drain(&mut b), sent - 1);
        assert!(is_readable(&a));
        drain(&mut a);
        assert_eq!(drain(&mut b), 1);
    }
    let start = std::time::Instant::now();
    while a.counters().dropped.overrun == 0 {
        assert!(start.elapsed() < LONG);
        send(&mut a, &b);
        thread::yield_now();
    }
    assert!(send(&mut a, &b));
}

#[test]
fn a_groups_frames_reach_every_other_member() {
    let name = format!("test-{}-group", process::id());
    let mut links = [(); 4].map(|()| ShmLink::open(&name, A.into()).unwrap());
    let group = bareverbs_hal::MacAddr::new([1, 0, 0x5e, 1, 2, 3]);
    links.iter_mut().for_each(|link| link.set_multicast(group, true));
    links[3].set_multicast(group, false);
    let mut frame = [0; 64];
    frame[..6].copy_from_slice(&group.octets());
    // IPv4, UDP, and RoCE's port.
    (frame[12], frame[23], frame[36], frame[37]) = (8, 17, 0x12, 0xb7);
    links[0].transmit(frame.len(), |to| to.copy_from_slice(&frame)).unwrap();
    links[0].flush();
    assert_eq!(links.each_mut().map(drain), [0, 1, 1, 0]);
}
