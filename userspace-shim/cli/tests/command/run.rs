use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};

use tempfile::TempDir;

/// The command in a `bin` directory of its own, with or without a library to find.
struct Installed(TempDir);

impl Installed {
    fn new(has_library: bool) -> Self {
        let prefix = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        for directory in ["bin", "lib/bareverbs"] {
            fs::create_dir_all(prefix.path().join(directory)).unwrap();
        }
        fs::hard_link(env!("CARGO_BIN_EXE_bareverbs"), prefix.path().join("bin/bareverbs"))
            .unwrap();
        if has_library {
            fs::write(prefix.path().join("lib/bareverbs/libibverbs.so.1"), []).unwrap();
        }
        Self(prefix)
    }

    fn run(&self, options: &str, program: &[&str]) -> Output {
        let mut command = Command::new(self.0.path().join("bin/bareverbs"));
        command.arg("run").args(options.split_whitespace()).arg("--").args(program);
        command.env("LD_LIBRARY_PATH", "/theirs").env("BAREVERBS_LOSS", "1");
        command.current_dir(&self.0).output().unwrap()
    }
}

#[test]
fn the_program_gets_the_libraries_and_exactly_the_options_given() {
    let installed = Installed::new(true);
    let prefix = installed.0.path().canonicalize().unwrap();
    let prefix = prefix.display();
    let variables = |options| {
        let output = String::from_utf8(installed.run(options, &["env"]).stdout).unwrap();
        assert!(output.contains(&format!("LD_LIBRARY_PATH={prefix}/lib/bareverbs:/theirs\n")));
        let mut ours =
            Vec::from_iter(output.lines().filter_map(|it| it.strip_prefix("BAREVERBS_")));
        ours.retain(|variable| !variable.starts_with("LOG="));
        ours.sort_unstable();
        ours.join(" ")
    };
    assert_eq!(variables(""), "LINK=shm");
    assert_eq!(variables("--fabric mine"), "LINK=shm:mine");
    assert_eq!(variables("--link shm --fabric mine"), "LINK=shm:mine");
    assert_eq!(
        variables("--link udp --addr 127.0.0.2 --pcap x.pcap --loss 0.5 --seed 3"),
        format!("ADDR=127.0.0.2 LINK=udp LOSS=0.5 PCAP={prefix}/x.pcap SEED=3")
    );
}

#[test]
fn exit_status_and_signals_are_the_programs() {
    let installed = Installed::new(true);
    assert_eq!(installed.run("", &["sh", "-c", "exit 42"]).status.code(), Some(42));
    assert_eq!(installed.run("", &["sh", "-c", "kill -TERM $$"]).status.signal(), Some(15));
}

#[test]
fn what_cannot_be_run_gets_one_line() {
    for (has_library, options, program, code, wanted) in [
        (false, "", "true", 1, "cargo xtask dist"),
        (true, "", "./absent", 127, "cannot run"),
        (true, "", "./bin", 126, "cannot run"),
        (true, "--loss 2", "true", 2, "give 0 to 1"),
        (true, "--link tap", "true", 2, "needs an address"),
        (true, "--fabric a/b", "true", 2, "not a fabric's name"),
        (true, "--fabric a --link udp", "true", 2, "--fabric is for --link shm"),
        (true, "--device mlx5_0", "true", 2, "not mlx5_0"),
    ] {
        let output = Installed::new(has_library).run(options, &[program]);
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), error.lines().count()), (Some(code), 1), "{error}");
        assert!(error.contains(wanted), "{error}");
    }
}
