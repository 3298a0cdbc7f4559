//! What the test binaries share: the devices to run on, and the record of which artifacts ran.
#![allow(dead_code)] // Each binary uses its own part.

use std::io::Write;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, Once};

use vulkern::{Device, DeviceKind, DeviceOptions, Mode, Profile, Tier};

/// Options for a test's own device: every schedule is verified, and nothing is cached on disk. Few pipelines are kept,
/// since lavapipe's take megabytes each. No tier is off for being slow, or for failing.
pub fn options(mode: Mode) -> DeviceOptions {
    record_artifacts();
    let options = DeviceOptions::default().mode(mode).verify_schedule(true).cache_dir(None).max_pipelines(200);
    options.self_test(false).test_rounding(true).tuning(r#"{ "disabled_tiers": [] }"#)
}

/// Vulkan's guaranteed limits, and no faster tier.
pub fn smallest(options: DeviceOptions) -> DeviceOptions {
    options.disable(Tier::Subgroup).max_invocations(128).max_shared_bytes(16 << 10).max_groups(65_535)
}

static SHARED: Mutex<Vec<Device>> = Mutex::new(Vec::new());

/// Marks a device that several tests use at once, so that [`profiled`] refuses it.
pub fn share(device: Device) -> Device {
    SHARED.lock().unwrap().push(device.clone());
    device
}

/// `Device::profile`, which sees every thread's work. On a shared device a test would fail only now and then.
#[track_caller]
pub fn profiled<R>(device: &Device, body: impl FnOnce() -> vulkern::Result<R>) -> vulkern::Result<(R, Profile)> {
    let is_shared = SHARED.lock().unwrap().contains(device);
    assert!(!is_shared, "a test that profiles needs a device of its own");
    device.profile(body)
}

/// The device in `Audit` and in `Fast`, with all its tiers first and then with fewer and fewer.
pub fn devices() -> &'static [Device] {
    static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
        let mut devices: Vec<Device> = Vec::new();
        for mode in [Mode::Audit, Mode::Fast] {
            let without = |tier| options(mode).disable(tier);
            // As a device of another vendor, whose fragments have no known layout and whose rounding is not exact.
            let unprobed =
                without(Tier::CooperativeMatrix2).test_rounding(false).tuning(r#"{ "probes_fragments": false }"#);
            let fewer = [unprobed, without(Tier::CooperativeMatrix), smallest(options(mode))];
            for options in [options(mode)].into_iter().chain(fewer) {
                let device = Device::with_options(options).expect("the tests need a Vulkan device");
                let key = |device: &Device| (device.mode(), device.info().tuning_hash.clone());
                if !devices.iter().any(|known| key(known) == key(&device) && known.info().tiers == device.info().tiers)
                {
                    devices.push(share(device));
                }
            }
        }
        devices
    });
    &DEVICES
}

/// The device with all its tiers, in `Audit` and in `Fast`: enough for what no tier changes.
pub fn both_modes() -> [&'static Device; 2] {
    [Mode::Audit, Mode::Fast].map(|mode| devices().iter().find(|device| device.mode() == mode).unwrap())
}

/// For a test that clears faults, profiles or counts, which on a shared device would take in other tests' work.
pub fn own_device(mode: Mode) -> Device {
    Device::with_options(options(mode)).unwrap()
}

/// An [`own_device`] in `Audit` and one in `Fast`.
pub fn own_devices() -> [Device; 2] {
    [Mode::Audit, Mode::Fast].map(own_device)
}

/// Runs `body` on each device, and names the device if it fails.
pub fn on<'a>(devices: impl IntoIterator<Item = &'a Device>, body: impl Fn(&Device) -> vulkern::Result<()>) {
    for device in devices {
        println!("on {device:?}");
        if let Err(error) = body(device).and_then(|()| device.synchronize()) {
            panic!("{error}\non {device:?}");
        }
    }
}

/// A file under tests/fixtures. Tests run in the package's folder, or in a bundle, which has the same layout.
pub fn fixture(name: &str) -> PathBuf {
    PathBuf::from("tests/fixtures").join(name)
}

/// A file of the outside data, or `None` after saying that the test is skipped.
pub fn outside_data(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os("VULKERN_TEST_DATA").unwrap_or("../shared/data".into())).join(name);
    if !path.exists() {
        skip(&format!("the outside data is missing: no {}; set VULKERN_TEST_DATA", path.display()));
    }
    path.exists().then_some(path)
}

/// Says that a test could not run. It writes past the harness, which hides what passing tests print.
///
/// With `VULKERN_TEST_SKIPS`, the test fails unless a line of that file allows it: `part of a name, another: start of the reason`.
pub fn skip(reason: &str) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    let _ = writeln!(std::io::stderr(), "skipped {test}: {reason}");
    if let Some(path) = std::env::var_os("VULKERN_TEST_SKIPS") {
        let allows =
            |(tests, why): (&str, &str)| reason.starts_with(why) && tests.split(", ").any(|name| test.contains(name));
        let list = std::fs::read_to_string(&path).unwrap();
        assert!(list.lines().filter_map(|line| line.split_once(": ")).any(allows), "{path:?} allows no such skip");
    }
}

pub fn is_software() -> bool {
    devices()[0].info().kind == DeviceKind::Software
}

/// Whether each case runs once. That is the default on a software device, where compiling is slow.
pub fn is_brief() -> bool {
    let is_set = |name| std::env::var_os(name).is_some();
    is_set("VULKERN_TEST_BRIEF")
        || is_software() && !is_set("VULKERN_TEST_THOROUGH") && !is_set("VULKERN_TEST_EXHAUSTIVE")
}

/// Whether the device takes the large tiles of a product. If not, it says that the test is skipped.
pub fn takes_large_tiles() -> bool {
    if is_software() {
        skip("a software device never takes the large tiles");
    }
    !is_software()
}

/// Appends a line for each compiled pipeline, its artifact's SHA-256 first, to the file `VULKERN_TEST_ARTIFACTS`.
fn record_artifacts() {
    struct Recorder(std::fs::File);

    impl log::Log for Recorder {
        fn enabled(&self, metadata: &log::Metadata) -> bool {
            metadata.target() == "vulkern::pipelines"
        }

        fn log(&self, record: &log::Record) {
            if self.enabled(record.metadata()) {
                (&self.0).write_all(format!("{}\n", record.args()).as_bytes()).unwrap();
            }
        }

        fn flush(&self) {}
    }

    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        if let Some(path) = std::env::var_os("VULKERN_TEST_ARTIFACTS") {
            let file = std::fs::File::options().create(true).append(true).open(path).unwrap();
            log::set_logger(Box::leak(Box::new(Recorder(file)))).unwrap();
            log::set_max_level(log::LevelFilter::Debug);
        }
    });
}
