//! Opening, sharing and dropping devices.

use std::cell::OnceCell;

use serde_json::{Value, json};
use vulkern::{Device, DeviceOptions, Error, Mode, Result, Tensor, Tier};

use crate::process::{role, succeeds, this_test};
use crate::{fast, open, refused, vector};

fn on_eight_threads(body: impl Fn(i32) -> Result<()> + Sync) -> Result<()> {
    std::thread::scope(|scope| {
        let body = &body;
        let threads: Vec<_> = (1..=8).map(|id| scope.spawn(move || body(id))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

fn adds(device: &Device) -> Result<()> {
    vector(device, &[1, 2])?.add(2)?.to_vec().map(|sums| assert_eq!(sums, [3, 4]))
}

#[test]
fn threads_share_a_device() -> Result<()> {
    on_eight_threads(|id| {
        assert_eq!(
            (0..1000).try_fold(Tensor::zeros(fast(), [])?, |sum: Tensor<i32>, _| sum.add(id))?.item()?,
            1000 * id
        );
        Ok(())
    })
}

#[test]
fn devices_open_and_close_in_parallel() -> Result<()> {
    on_eight_threads(|_| (0..20).try_for_each(|_| adds(&open(|options| options)?)))
}

#[test]
fn things_may_be_dropped_in_any_order_or_never() -> Result<()> {
    thread_local!(static KEPT: OnceCell<Tensor<i32>> = const { OnceCell::new() });
    if role().is_none() {
        assert!(succeeds(&mut this_test("child")).contains("1 passed"));
        return Ok(());
    }
    // Each has a device of its own, whose handle goes first and which still has work to do.
    let busy = || (0..200).try_fold(Tensor::<i32>::zeros(&open(|options| options)?, [1 << 16])?, |x, _| x.add(1));
    assert_eq!(busy()?.to_vec()?[0], 200);
    drop(busy()?);

    let x = busy()?;
    let graph = x.device().capture(|| x.add(1))?;
    drop(x);
    graph.replay()?;
    drop(graph);

    let keep = move || busy().map(|x| KEPT.with(|kept| kept.set(x).unwrap()));
    std::thread::spawn(keep).join().unwrap()?;
    keep()
}

#[test]
fn without_a_driver_the_error_says_what_to_install() {
    if role().is_none() {
        let folder = tempfile::tempdir().unwrap();
        let none = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].map(|name| (name, folder.path().join("none.json")));
        assert!(succeeds(this_test("child").envs(none).env_remove("VK_INSTANCE_LAYERS")).contains("1 passed"));
        return;
    }
    assert!(matches!(Device::new(), Err(Error::NoDevice { .. })));
    refused(Device::new(), &["apt install libvulkan1 mesa-vulkan-drivers"]);
}

#[test]
fn a_tuning_that_no_kernel_was_written_for_is_refused() {
    let tuned = |settings: Value| open(|options| options.tuning(settings));
    refused(tuned(json!({ "rows": { "max_workgroup": 0 } })), &["rows.max_workgroup", "not 0"]);
    refused(tuned(json!({ "decode_attention": { "keys_in_flight": 0 } })), &["keys_in_flight", "power of two"]);
    refused(tuned(json!({ "disabled_tiers": ["baseline"] })), &["disabled_tiers"]);
    refused(tuned(json!({ "scan": { "patience": 0 } })), &["scan.patience"]);
    refused(tuned(json!({ "subgroup_sizes": { "matmul": 7 } })), &["subgroup_sizes", "not 7"]);
    refused(tuned(json!({ "unfused_kernels": ["mat_mul"] })), &["no kernel `mat_mul`"]);
    for [m, n, k, lanes] in [[48, 32, 16, 128], [64, 32, 12, 128], [64, 32, 16, 96], [32, 32, 16, 256]] {
        let cost = json!({ "per_fma": 1, "occupancy": 1, "prologue": 1 });
        let tile = json!({ "tier": "baseline", "m": m, "n": n, "k": k, "lanes": lanes, "cost": cost });
        refused(tuned(json!({ "gemm": { "scalar": { "tiles": [tile] } } })), &["gemm.scalar.tiles"]);
    }
}

#[test]
fn the_environment_gives_what_the_options_leave_out() -> Result<()> {
    let plain = || Device::with_options(DeviceOptions::default().cache_dir(None));
    match role().as_deref() {
        None => {
            for (role, mode) in [("good", " Checked"), ("bad", "slow")] {
                let settings = [("VULKERN_MODE", mode), ("VULKERN_DISABLE", "integer_dot, subgroup")];
                assert!(succeeds(this_test(role).envs(settings)).contains("1 passed"));
            }
            #[cfg(unix)]
            {
                let mode = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"slow\xff");
                assert!(succeeds(this_test("bad").env("VULKERN_MODE", mode)).contains("1 passed"));
            }
        }
        Some("good") => {
            let device = plain()?;
            assert_eq!((device.mode(), &device.info().tiers[..]), (Mode::Checked, &[Tier::Baseline][..]));
            assert_eq!(open(|options| options)?.mode(), Mode::Fast);
        }
        Some(_) => refused(plain(), &["fast, checked or audit", "slow"]),
    }
    Ok(())
}
