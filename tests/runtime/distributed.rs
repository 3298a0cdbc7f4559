//! Two ranks on this machine, which talk through shared memory and the loopback interface only.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use vulkern::distributed::World;
use vulkern::io::Weights;
use vulkern::optim::GradientBuffer;
use vulkern::{Result, StateDict, Tensor, bf16};

use crate::common::profiled;
use crate::process::{role, succeeds, this_test, through};
use crate::reference::{assert_close, values};
use crate::train_gpt::{short_text, train, validation_loss};
use crate::{fast, open, refused, vector};

/// Runs `rank` twice, in `folder`. Each writes its process id to the file `pid0` or `pid1` there.
fn two_ranks(folder: &Path, rank: &Command) -> Command {
    let mut mpirun = Command::new("mpirun");
    mpirun.current_dir(folder).args(["-n", "2", "--oversubscribe", "--bind-to", "none"]);
    for (name, value) in [("pml", "ob1"), ("btl", "self,vader"), ("oob_tcp_if_include", "lo")] {
        mpirun.args(["--mca", name, value]);
    }
    mpirun.args(["sh", "-c", "echo $$ > pid$OMPI_COMM_WORLD_RANK; exec \"$@\"", "sh"]);
    // mpirun is not to be run by root, as CI often is. The user nobody may reach none of root's files.
    let program = folder.join(Path::new(rank.get_program()).file_name().unwrap());
    fs::copy(rank.get_program(), &program).unwrap();
    if folder.metadata().unwrap().uid() == 0 {
        const NOBODY: u32 = 65534;
        std::os::unix::fs::chown(folder, Some(NOBODY), Some(NOBODY)).unwrap();
        mpirun.uid(NOBODY).gid(NOBODY).env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", folder);
    }
    through(&mut mpirun, program.as_ref(), rank).env("VULKERN_CACHE_DIR", folder);
    mpirun
}

#[test]
fn ranks_get_the_first_ones_state_and_the_mean_gradient() -> Result<()> {
    if role().is_none() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(succeeds(&mut two_ranks(folder.path(), &this_test("rank"))).matches("1 passed").count(), 2);
        return Ok(());
    }
    let world = World::init()?;
    refused(World::init(), &["only once"]);
    assert_eq!((world.size(), world.local_rank()), (2, world.rank()));
    let (device, own) = (&open(|options| options.local_rank(world.local_rank()))?, world.rank() as f32 + 1.0);

    // The middle one is a bucket of its own, so there are three.
    let full = |len| Tensor::<f32>::full(device, [len], own).map(Tensor::requires_grad);
    let (small, large) = (full(3)?, full(5_000_000)?);
    let half = full(2)?.cast::<bf16>()?.requires_grad();
    let state: StateDict =
        [("a".into(), (&small).into()), ("b".into(), (&large).into()), ("c".into(), (&half).into())].into();
    world.broadcast(&state)?;
    state.values().try_for_each(|tensor| values(tensor).map(|all| assert!(all.iter().all(|&value| value == 1.0))))?;

    let mut sums = GradientBuffer::new(state.values())?;
    sums.accumulate(&large.backward_with(&full(5_000_000)?)?)?;
    sums.accumulate(&small.backward_with(&vector(device, &[own, -4.0 * own, 0.0])?)?)?;
    if world.rank() == 1 {
        sums.accumulate(&half.backward_with(&half)?)?;
    }
    world.all_reduce(&mut sums)?;
    let mean = sums.gradients();
    assert_eq!(mean.get(&small).unwrap().to_vec()?, [1.5, -6.0, 0.0]);
    assert!(mean.get(&large).unwrap().to_vec()? == vec![1.5; 5_000_000]);
    assert_eq!(mean.get_f32(&half)?.unwrap().to_vec()?, [0.5; 2]);

    // Both means are bf16 numbers, and 1 + 2⁻¹⁰ is none.
    sums.zero()?;
    sums.accumulate(&small.backward_with(&vector(device, &[own, -4.0 * own, 1.0 + 1.0 / 1024.0])?)?)?;
    world.all_reduce_bf16(&mut sums)?;
    assert_eq!(sums.gradients().get(&small).unwrap().to_vec()?, [1.5, -6.0, 1.0]);

    refused(device.capture(|| world.all_reduce(&mut sums)), &["all_reduce", "between two graphs"]);
    let unlike = full(4 + 4 * world.rank())?;
    refused(world.all_reduce(&mut GradientBuffer::new([&unlike])?), &["all_reduce", "alike on every rank"]);
    refused(world.broadcast(&[("a".into(), unlike.into())].into()), &["broadcast", "on rank 1"]);
    world.finish();
    Ok(())
}

#[test]
fn the_last_layers_gradient_travels_before_the_first_ones_is_found() -> Result<()> {
    if role().is_none() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(succeeds(&mut two_ranks(folder.path(), &this_test("rank"))).matches("1 passed").count(), 2);
        return Ok(());
    }
    let (world, device) = (World::init()?, &open(|options| options.max_work(1 << 24))?);
    // Each is a bucket, and the way back from one to the other is far longer than any exchange.
    let [first, last] = [0; 2].map(|_| Tensor::<f32>::full(device, [5_000_000], 1.0).map(Tensor::requires_grad));
    let (first, last) = (first?, last?);
    let side = if crate::common::is_software() { 64 } else { 2048 };
    let mixer = Tensor::<f32>::full(device, [side, side], 1.0 / side as f32)?;
    let mut sums = GradientBuffer::new([&first, &last])?;
    let backward = device.capture(|| {
        let part = |x: &Tensor<f32>| x.narrow(0, 0, side * side)?.reshape([side, side]);
        let hidden = (0..400).try_fold(part(&first)?, |x, _| x.matmul(&mixer))?;
        sums.accumulate(&hidden.mul(part(&last)?)?.sum(..)?.backward()?)
    })?;
    world.all_reduce(&mut sums)?;
    let ((), profile) = profiled(device, || backward.replay().and_then(|()| world.all_reduce(&mut sums)))?;
    let exchange = profile.spans().iter().find(|span| span.op == "all_reduce" && span.kernel == "host").unwrap();
    let product = profile.spans().iter().rfind(|span| span.op.contains("matmul")).unwrap();
    assert!(exchange.start < product.start, "{exchange:?} follows {product:?}");
    assert_eq!(sums.gradients().get(&first).unwrap().narrow(0, 0, 1)?.item()?, 1.0);
    world.finish();
    Ok(())
}

#[test]
fn an_error_on_one_rank_ends_the_job() -> Result<()> {
    if role().is_none() {
        let folder = tempfile::tempdir().unwrap();
        let output = two_ranks(folder.path(), &this_test("rank")).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("Axis"), "{output:?}");
        return Ok(());
    }
    let (world, w) = (World::init()?, vector(fast(), &[1.0f32])?.requires_grad());
    w.sum(world.rank() as isize)?;
    world.all_reduce(&mut GradientBuffer::new([&w])?)?;
    unreachable!("rank 1 never joins in")
}

#[test]
fn two_ranks_match_one_with_twice_the_batch() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (text, [one, two]) = (short_text(folder.path()), ["one", "two"].map(|name| folder.path().join(name)));
    // In f32, where rounding is small enough to compare weights.
    let run = |batch: &str, checkpoint: &Path| {
        let mut command = train(&text, 10);
        command.args(["--batch", batch, "--dtype", "f32", "--checkpoint"]).arg(checkpoint);
        command
    };
    let alone = succeeds(&mut run("4", &one));
    let together = succeeds(&mut two_ranks(folder.path(), &run("2", &two)));
    assert_eq!(together.matches("validation loss").count(), 1);
    assert!((validation_loss(&alone) - validation_loss(&together)).abs() < 2e-4);

    let (one, two) = (Weights::open(one)?, Weights::open(two)?);
    assert!(one.names().eq(two.names()));
    // The gradient of the keys' bias is rounding noise, which Adam scales up.
    for name in one.names().filter(|name| !name.ends_with("qkv.bias")) {
        let expected = one.tensor(fast(), name)?.to_vec()?;
        assert_close(name, &values(&two.tensor::<f32>(fast(), name)?.into())?, &expected, 1e-3);
    }
    Ok(())
}

#[test]
fn when_a_rank_is_killed_the_job_fails_and_its_checkpoint_loads() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (text, path) = (short_text(folder.path()), &folder.path().join("run"));
    let run = |steps| {
        let mut command = train(&text, steps);
        command.args(["--batch", "1", "--checkpoint-every", "1", "--checkpoint"]).arg(path);
        command
    };
    let saved_steps = || Weights::open(path)?.tensor::<u32>(fast(), "schedule.last_epoch")?.item();
    let mut job = two_ranks(folder.path(), &run(10_000)).stderr(Stdio::null()).spawn().unwrap();
    while !saved_steps().is_ok_and(|steps| steps >= 2) {
        assert!(job.try_wait().unwrap().is_none(), "the job has ended by itself");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    succeeds(Command::new("sh").args(["-c", "kill -KILL $(cat pid1)"]).current_dir(folder.path()));
    assert!(!job.wait().unwrap().success());

    let steps = saved_steps()?;
    validation_loss(&succeeds(&mut run(steps + 1)));
    assert_eq!(saved_steps()?, steps + 1);
    Ok(())
}
