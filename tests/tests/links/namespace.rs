//! Running a test in a network namespace, or a process, of its own.

use std::io::Write;
use std::process::{self, Command};
use std::{env, fs, io, thread};

use rustix::thread::{CapabilitySet, UnshareFlags, capabilities, set_capabilities, unshare_unsafe};

const INSIDE: &str = "BAREVERBS_TEST_IN_NAMESPACE";
const ALONE: &str = "BAREVERBS_TEST_ALONE";
const SKIPPED: &str = "skipped ";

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
        settle_in();
        return test();
    }
    let unshare = || {
        let mut command = tool("unshare");
        let may_unshare = capabilities(None).unwrap().effective.contains(CapabilitySet::SYS_ADMIN);
        command.arg("--net").args((!may_unshare).then_some("--map-root-user"));
        command
    };
    if let Err(why) = attempt(unshare().args(needs.split(' '))) {
        return skip(&why);
    }
    run_again(unshare().arg(env::current_exe().unwrap()).env(INSIDE, "1"));
}

fn settle_in() {
    run("ip link set lo up");
    // Linux would otherwise send frames of its own whenever an interface comes up.
    _ = fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
}

/// Says why the calling test does nothing, or fails it in CI.
pub(crate) fn skip(why: &str) {
    assert!(env::var_os("CI").is_none(), "CI must be able to run this: {why}");
    let [name, ..] = only_this_test();
    tell(&format!("{SKIPPED}{name}: {}", why.trim_end()));
}

#[expect(clippy::explicit_write, reason = "the harness would hide an `eprintln`")]
fn tell(line: &str) {
    writeln!(io::stderr(), "{line}").unwrap();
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
        Ok(output) => {
            assert!(output.contains(" 1 passed"), "{output}");
            output.lines().filter(|line| line.starts_with(SKIPPED)).for_each(tell);
        }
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

/// The same with `right` in a second namespace, where `work` runs. That lasts as long as the sockets
/// which `work` opens.
pub(crate) fn across_cable<T: Send>(mtu: usize, work: impl FnOnce() -> T + Send) -> T {
    let home = process::id();
    let abroad = || {
        // SAFETY: the thread goes on sharing its descriptors.
        unsafe { unshare_unsafe(UnshareFlags::NEWNET) }.unwrap();
        settle_in();
        let peer = format!("peer name left mtu {mtu} netns {home}");
        run(&format!("ip link add name right mtu {mtu} type veth {peer}"));
        run("ip link set right up");
        run(&format!("nsenter --target {home} --net ip link set left up"));
        work()
    };
    thread::scope(|scope| scope.spawn(abroad).join().unwrap())
}
