//! Running a test in a network namespace, or a process, of its own.

use std::io::Write;
use std::process::Command;
use std::{env, fs, io, thread};

use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

const INSIDE: &str = "BAREVERBS_TEST_IN_NAMESPACE";
const ALONE: &str = "BAREVERBS_TEST_ALONE";

/// The arguments with which this program runs only the calling test.
pub(crate) fn only_this_test() -> [String; 3] {
    [thread::current().name().unwrap(), "--exact", "--nocapture"].map(String::from)
}

/// `PATH` leaves out the administrator's tools for other users.
fn tool(name: &str) -> Command {
    let mut command = Command::new(name);
    command.env("PATH", format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default()));
    command
}

fn attempt(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(text) } else { Err(format!("{command:?}: {text}")) }
}

/// Runs a command, which must succeed, and gives its output.
#[track_caller]
pub(crate) fn run(line: &str) -> String {
    assert!(env::var_os(INSIDE).is_some(), "this would change the machine's own network");
    let mut words = line.split(' ');
    attempt(tool(words.next().unwrap()).args(words)).unwrap()
}

pub(crate) const NEEDS_NOTHING: &str = "ip link set lo up";
pub(crate) const NEEDS_TAP: &str = "ip tuntap add probe mode tap";
pub(crate) const NEEDS_VETH: &str = "ip link add name probe type veth";

/// Runs the calling test again in a new namespace, and `test` there. It is skipped, except in CI,
/// if the command `needs` fails in such a namespace.
pub(crate) fn in_namespace(needs: &str, test: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        // Linux would otherwise send frames of its own whenever an interface comes up.
        _ = fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
        run("ip link set lo up");
        return test();
    }
    let unshare = || {
        let mut command = tool("unshare");
        let may_unshare = capabilities(None).unwrap().effective.contains(CapabilitySet::SYS_ADMIN);
        command.arg("--net").args((!may_unshare).then_some("--map-root-user"));
        command
    };
    if let Err(why) = attempt(unshare().args(needs.split(' '))) {
        assert!(env::var_os("CI").is_none(), "CI must be able to run {why}");
        let [name, ..] = only_this_test();
        #[expect(clippy::explicit_write, reason = "the harness would hide an `eprintln`")]
        return writeln!(io::stderr(), "skipped {name}: {}", why.trim_end()).unwrap();
    }
    run_again(unshare().arg(env::current_exe().unwrap()).env(INSIDE, "1"));
}

/// Runs the calling test again in a process of its own, and `test` there. In this one, a socket
/// that a test closes can live on for a moment in a child that another test is starting.
pub(crate) fn alone(test: impl FnOnce()) {
    if env::var_os(ALONE).is_some() {
        return test();
    }
    run_again(Command::new(env::current_exe().unwrap()).env(ALONE, "1"));
}

fn run_again(program: &mut Command) {
    match attempt(program.args(only_this_test())) {
        Ok(output) => assert!(output.contains(" 1 passed"), "{output}"),
        Err(output) => panic!("{output}"),
    }
}

/// Runs `work` on a thread that lacks a capability.
pub(crate) fn without<T: Send>(capability: CapabilitySet, work: impl FnOnce() -> T + Send) -> T {
    let lacking = || {
        let mut sets = capabilities(None).unwrap();
        sets.effective.remove(capability);
        set_capabilities(None, sets).unwrap();
        work()
    };
    thread::scope(|scope| scope.spawn(lacking).join().unwrap())
}

/// Makes the interfaces `left` and `right`, with a cable between them.
pub(crate) fn veth_pair(mtu: usize) {
    run(&format!("ip link add name left mtu {mtu} type veth peer name right mtu {mtu}"));
    run("ip link set left up");
    run("ip link set right up");
}
