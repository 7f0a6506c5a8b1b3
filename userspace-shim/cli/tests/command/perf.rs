use bareverbs::{
    Access, ConnectParams, Cq, Inline, Pd, Qp, QpConfig, QpSizes, Refused, RemoteAddr, Request,
    Result, Rkey,
};
use bareverbs_shim::HostDevice;

use crate::rig::{LONG, Rig};

const SERVER: ([u8; 4], u16) = ([127, 0, 0, 1], 7175);

fn rows(lines: &[String]) -> Vec<Vec<&str>> {
    lines.iter().map(|line| line.split_whitespace().collect()).collect()
}

fn numbers(row: &[&str]) -> Vec<f64> {
    row[1..].iter().map(|number| number.parse().unwrap()).collect()
}

#[test]
fn every_test_runs_and_its_figures_fit_together() {
    let rig = Rig::new();
    let server = rig.serve("perf --once");
    let lines = rig.start_patient("perf 127.0.0.1 --count 200").end().success();
    let rows = rows(&lines);
    let names = Vec::from_iter(rows.iter().map(|row| row[0]));
    assert_eq!(names, ["latency", "send", "write", "read", "bandwidth", "send", "write", "read"]);
    for row in rows[1..4].iter().map(|row| numbers(row)) {
        assert_eq!((&row[..2], row.len()), (&[64.0, 200.0][..], 8));
        assert!(row[2] > 0.0 && row[2..].is_sorted(), "{lines:#?}");
    }
    for row in rows[5..].iter().map(|row| numbers(row)) {
        assert_eq!(row[..3], [65_536.0, 200.0, 32.0]);
        assert!((row[3] - row[4] * 65_536.0 * 8e-9).abs() < 0.002, "{lines:#?}");
    }
    assert_eq!(server.end().success().last().unwrap(), "served 6 tests");
}

#[test]
fn the_least_and_the_greatest_messages_work() {
    let rig = Rig::new();
    let server = rig.serve("perf --spin 0");
    for options in ["-s 1 -c 3000 --depth 1024 --measure bandwidth", "-s 8388608 -c 1 --op send"] {
        rig.start_patient(&format!("perf 127.0.0.1 --spin 0 {options}")).end().success();
    }
    server.interrupt().success();
}

#[test]
fn a_server_knows_that_a_one_sided_client_is_alive() {
    let rig = Rig::new();
    let mut server = rig.start("perf --server --once --timeout 2 --spin 0");
    server.wait_for("listening");
    let arguments = "perf 127.0.0.1 --op read --measure latency --duration 3 --spin 0";
    rig.start_patient(arguments).end().success();
    server.end().success();
}

#[test]
fn an_interrupt_ends_a_test_in_good_order() {
    let rig = Rig::new();
    let mut server = rig.serve("perf --pcap server.pcap --spin 0");
    let client = rig.start_patient("perf 127.0.0.1 --duration 600 --spin 0");
    // Far more than the warm-up's packets.
    let start = std::time::Instant::now();
    while rig.path("server.pcap").metadata().unwrap().len() < 50_000 {
        assert!(start.elapsed() < LONG);
        std::thread::yield_now();
    }
    let lines = client.interrupt().success();
    assert_eq!(Vec::from_iter(rows(&lines).iter().map(|row| row[0])), ["latency", "send"]);
    server.wait_for("send latency, ");
    server.interrupt().success();
}

#[test]
fn ping_and_perf_do_not_mistake_each_other() {
    let rig = Rig::new();
    let _ping = rig.serve("ping --port 7175");
    rig.start_patient("perf 127.0.0.1").end().failure(1, "not this version of `bareverbs perf`");
    let perf = rig.serve("perf --addr 127.0.0.2 --port 7174 --once");
    rig.start_patient("ping 127.0.0.2").end().failure(1, "rejected");
    perf.end().failure(1, "not this version of `bareverbs perf`");
}

fn queues(device: &mut HostDevice) -> Result<(Pd, Cq, Qp)> {
    let (pd, cq) = (device.create_pd()?, device.create_cq(8)?);
    Ok((pd, cq, device.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(4, 4).with_max_inline(64)))?))
}

#[test]
fn a_client_notices_that_it_read_the_wrong_bytes() -> Result<()> {
    let rig = Rig::new();
    let mut device = rig.device(SERVER.0);
    let (listener, (pd, _, qp)) = (device.listen(SERVER, 1)?, queues(&mut device)?);
    let zeros = device.allocate(pd, 1 << 16)?;
    let zeros = device.expose(zeros, Access::REMOTE_READ).map_err(Refused::discard)?.remote();

    let client = rig.start_patient("perf 127.0.0.1 --op read");
    let endpoint = device.wait_request(listener, LONG)?;
    let place = [&b"bvp1"[..], &zeros.rkey().get().to_be_bytes(), &zeros.address().to_be_bytes()];
    device.accept(endpoint, qp, &ConnectParams::new().with_private_data(&place.concat()))?;
    device.wait_disconnected(endpoint, LONG)?;
    assert_eq!(client.end().failure(1, "damaged"), [""; 0]);
    Ok(())
}

#[test]
fn a_server_notices_that_it_got_the_wrong_bytes() -> Result<()> {
    for is_write in [false, true] {
        let rig = Rig::new();
        let (server, mut device) = (rig.serve("perf --once"), rig.device([127, 0, 0, 2]));
        let (pd, cq, qp) = queues(&mut device)?;
        // The last test: bandwidth, with 64 bytes, a depth of 1 and a seed of 0.
        let plan = [*b"bvp1", [is_write.into(), 1, 1, 0], [0, 0, 0, 64], [0, 0, 0, 1]].concat();
        let endpoint =
            device.connect(qp, SERVER, &ConnectParams::new().with_private_data(&plan))?;
        device.wait_connected(endpoint, LONG)?;
        let place = device.endpoint(endpoint)?.private_data();
        let rkey = Rkey::new(u32::from_be_bytes(place[4..8].try_into().unwrap()));
        let place = RemoteAddr::new(u64::from_be_bytes(place[8..16].try_into().unwrap()), rkey);

        let (room, wrong, one) = (device.allocate(pd, 8)?, Inline(&[1; 64]), 1u64.to_be_bytes());
        device.post_recv(qp, room, 0).map_err(Refused::discard)?;
        let message = if is_write { Request::write(wrong, place) } else { Request::send(wrong) };
        for request in [message, Request::send(Inline(&one)).with_immediate(2)] {
            device.post_send(qp, request).map_err(Refused::discard)?;
        }
        let verdict = device.wait(LONG, |device| {
            let mut completions = std::iter::from_fn(|| device.poll_cq(cq).unwrap());
            Ok(completions.find_map(|mut done| done.take_buffer()))
        })?;
        assert_eq!(*verdict, one);
        drop(device);
        server.end().failure(1, "damaged");
    }
    Ok(())
}
