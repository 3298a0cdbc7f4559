//! Tests that need a process: an example as a command, or this binary run again.

use std::process::{Command, Output};

const ROLE: &str = "VULKERN_TEST_ROLE";

/// An example's binary. Cargo and tool/bundle both put examples/ beside the folder of the tests.
pub fn example(name: &str) -> Command {
    let folder = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples");
    let path = folder.join(name).with_extension(std::env::consts::EXE_EXTENSION);
    assert!(path.exists(), "{} is missing: run tool/test, or `cargo build --examples` first", path.display());
    let mut command = Command::new(path);
    command.env("VULKERN_CACHE_DIR", folder.join(".pipelines"));
    command
}

/// Runs the calling test again in a new process, where [`role`] gives `role`.
pub fn this_test(role: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).env(ROLE, role);
    command
}

pub fn role() -> Option<String> {
    std::env::var(ROLE).ok()
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let stdout = String::from_utf8(stdout).unwrap();
    assert!(status.success(), "{command:?}: {status}\n{stdout}\n{}", String::from_utf8_lossy(&stderr));
    stdout
}

/// Asserts that an example ends with status 1 and one line of its own, which has `words`. Drivers may print too.
#[track_caller]
pub fn fails(command: &mut Command, words: &str) {
    let Output { status, stderr, .. } = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&stderr);
    let name = std::path::Path::new(command.get_program()).file_stem().unwrap().to_str().unwrap();
    let own: Vec<_> = stderr.lines().skip_while(|line| !line.starts_with(&format!("{name}: "))).collect();
    assert!(status.code() == Some(1) && own.len() == 1 && own[0].contains(words), "{status}, not {words:?}:\n{stderr}");
}

/// Has `wrapper` run `program` with the arguments and the environment of `inner`.
#[cfg(target_os = "linux")]
pub fn through<'a>(wrapper: &'a mut Command, program: &std::ffi::OsStr, inner: &Command) -> &'a mut Command {
    wrapper.arg(program).args(inner.get_args()).envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))))
}

/// Runs the calling test again as [`this_test`] does, in a process that may call [`fill_the_disk`]. It must pass.
#[cfg(target_os = "linux")]
#[track_caller]
pub fn run_with_a_disk_to_fill(role: impl AsRef<std::ffi::OsStr>) {
    let (mut shell, child) = (Command::new("sh"), this_test(role));
    shell.args(["-c", "trap '' XFSZ; exec \"$@\"", "sh"]);
    assert!(succeeds(through(&mut shell, child.get_program(), &child)).contains("1 passed"));
}

/// A limit on the size of files fails a write just as a full disk does. It comes once the device has done its work,
/// since a driver may keep its memory in a file.
#[cfg(target_os = "linux")]
pub fn fill_the_disk(bytes_left: usize) {
    succeeds(Command::new("prlimit").args([format!("--fsize={bytes_left}"), format!("--pid={}", std::process::id())]));
}
