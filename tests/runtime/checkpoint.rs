//! Checkpoints: a run goes on exactly, and no accident spoils the last one.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use vulkern::io::Checkpoint;
use vulkern::nn::{Dropout, Linear, Module};
use vulkern::optim::{AdamW, AdamWOptions, Ema, LossScaler, LossScalerOptions, Schedule, ScheduleOptions};
use vulkern::{Error, Float, Result, Rng, Tensor, f16};

use crate::common::fixture;
use crate::process::{role, succeeds, this_test};
use crate::reference::{Reference, assert_close, bits, values};
use crate::{fast, refused, vector};

const VERSION_1: &str = "runtime/files/checkpoint_v1.safetensors";

/// The run of tool/reference/files.py.
struct Run<T: Float> {
    rng: Rng,
    model: Linear<T>,
    optimizer: AdamW,
    schedule: Schedule,
    scaler: LossScaler,
}

impl<T: Float> Run<T> {
    fn new(seed: u64, gamma: f64) -> Result<Self> {
        let rng = Rng::new(fast(), seed)?;
        let model = Linear::new(&rng, 3, 2)?;
        let optimizer = AdamW::new(model.parameters(), AdamWOptions::default())?;
        let schedule = Schedule::new(&optimizer, ScheduleOptions::default().step(2, gamma))?;
        let scaler = LossScaler::new(fast(), LossScalerOptions::default().growth_interval(2))?;
        Ok(Self { rng, model, optimizer, schedule, scaler })
    }

    fn checkpoint(&self) -> Checkpoint {
        Checkpoint::default()
            .setting("width", 3)
            .part("model", self.model.state_dict())
            .part("optimizer", self.optimizer.state_dict())
            .part("schedule", self.schedule.state_dict())
            .part("scaler", self.scaler.state_dict())
            .part("rng", self.rng.state_dict())
    }

    fn step(&mut self, x: &Tensor<T>) -> Result<()> {
        let loss = self.model.forward(x)?.cast::<f32>()?.square()?.sum(..)?;
        self.scaler.step(&mut self.optimizer, &mut self.scaler.scale(&loss)?.backward()?)?;
        self.scaler.update()?;
        self.schedule.step()
    }
}

#[test]
fn fifty_steps_and_fifty_more_in_a_new_process_give_the_bits_of_a_hundred() -> Result<()> {
    let train = |seed, path: &Path, resume: bool, steps| {
        let mut run = Run::<f16>::new(seed, 0.99)?;
        let (checkpoint, dropout) = (run.checkpoint(), Dropout::new(&run.rng, 0.25)?);
        let graph = fast().capture(|| run.step(&dropout.forward(&run.rng.normal([4, 3], 0.0, 1.0)?)?))?;
        if resume {
            checkpoint.load(path)?;
        }
        (0..steps).try_for_each(|_| graph.replay())?;
        checkpoint.save(path).and_then(|()| values(&run.optimizer.state_dict()["state.0.step"]))
    };
    if let Some(path) = role() {
        return train(2, path.as_ref(), true, 50).map(drop);
    }
    let folder = tempfile::tempdir().unwrap();
    let [whole, halves] = ["whole", "halves"].map(|name| folder.path().join(name));
    let taken = train(1, &whole, false, 100)?[0];
    assert!((50.0..100.0).contains(&taken), "the scaler should skip some steps, and {taken} were taken");
    train(1, &halves, false, 50)?;
    succeeds(&mut this_test(&halves));
    assert!(fs::read(whole).unwrap() == fs::read(halves).unwrap());
    Ok(())
}

#[test]
fn a_file_of_version_1_goes_on_as_pytorch_did() -> Result<()> {
    let (mut run, expected) = (Run::<f32>::new(0, 0.5)?, Reference::open("files/expected"));
    run.checkpoint().load(fixture(VERSION_1))?;
    (0..3).try_for_each(|_| run.step(&expected.tensor(fast(), "x")?))?;
    for (name, tensor) in run.model.state_dict() {
        assert_close(&name, &values(&tensor)?, &expected.floats(&name), 1e-5);
    }
    assert_eq!((run.schedule.steps()?, vec![run.scaler.get_scale()?]), (6, expected.floats("scale")));
    let draw = |rng: &Rng| rng.uniform::<f32>([4], 0.0, 1.0)?.to_vec();
    let fresh = Rng::new(fast(), (1 << 32) + 7)?;
    assert_eq!(draw(&run.rng)?, [draw(&fresh)?, draw(&fresh)?, draw(&fresh)?][2]);
    Ok(())
}

#[test]
fn every_truncation_and_every_misfit_is_a_clear_error_that_changes_nothing() -> Result<()> {
    let (folder, run) = (tempfile::tempdir().unwrap(), Run::<f32>::new(0, 0.5)?);
    let (path, checkpoint, whole) =
        (&folder.path().join("run"), run.checkpoint(), fs::read(fixture(VERSION_1)).unwrap());
    let before = bits(&checkpoint.state_dict()?)?;
    for len in 0..whole.len() {
        fs::write(path, &whole[..len]).unwrap();
        refused(checkpoint.load(path), &["run\" is cut short", &format!("has {len} bytes")]);
    }
    let key = b"\"vulkern.checkpoint\":\"";
    let version = key.len() + whole.windows(key.len()).position(|window| window == key).unwrap();
    fs::write(path, [&whole[..version], b"2", &whole[version + 1..]].concat()).unwrap();
    refused(checkpoint.load(path), &["version \"2\"", "reads 1"]);
    refused(checkpoint.load(fixture("runtime/files/whole.safetensors")), &["is not a checkpoint"]);
    refused(checkpoint.load(folder.path()), &["not a regular file"]);

    let load = |checkpoint: Checkpoint| checkpoint.load(fixture(VERSION_1));
    refused(load(run.checkpoint().setting("width", 4)), &["width \"3\", not \"4\""]);
    refused(load(run.checkpoint().setting("depth", 4)), &["without the setting depth"]);
    refused(load(run.checkpoint().part("other", Rng::new(fast(), 0)?.state_dict())), &["missing [\"other.state\"]"]);
    refused(load(run.checkpoint().part("rng", run.rng.state_dict())), &["named apart", "rng.state"]);
    let bare = Linear::from_tensors(run.model.weight.clone(), None)?;
    refused(load(Checkpoint::default().part("model", bare.state_dict())), &["extra [\"model.bias\"]"]);
    assert_eq!(bits(&checkpoint.state_dict()?)?, before);
    load(Checkpoint::default().part("model", run.model.state_dict()))
}

/// 8 MiB of one number, in several tensors.
struct Uniform(Vec<Tensor<u32>>, Checkpoint);

impl Uniform {
    fn new(value: u32) -> Result<Self> {
        let tensors: Vec<_> = (0..8).map(|_| vector(fast(), &vec![value; 1 << 18])).collect::<Result<_>>()?;
        let state = tensors.iter().enumerate().map(|(at, tensor)| (at.to_string(), tensor.into())).collect();
        Ok(Self(tensors, Checkpoint::default().part("all", state)))
    }

    /// The number in a file, which must be whole.
    fn in_file(path: &Path) -> Result<u32> {
        let Self(tensors, checkpoint) = Self::new(u32::MAX)?;
        checkpoint.load(path)?;
        let all = tensors.iter().map(Tensor::to_vec).collect::<Result<Vec<_>>>()?.concat();
        assert!(all.iter().all(|&value| value == all[0]), "the file mixes two saves");
        Ok(all[0])
    }
}

fn files_in(folder: &Path) -> usize {
    folder.read_dir().unwrap().count()
}

#[test]
fn a_process_killed_while_saving_leaves_a_checkpoint_that_loads() -> Result<()> {
    const SAVES: u32 = 1000;
    if let Some(path) = role() {
        return (1..SAVES).try_for_each(|value| Uniform::new(value)?.1.save(&path));
    }
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("run");
    Uniform::new(0)?.1.save(path)?;
    // A kill may come just after the rename, so this goes on until one has left a temporary file.
    while files_in(folder.path()) == 1 {
        let mut child = this_test(path).stdout(Stdio::null()).spawn().unwrap();
        while files_in(folder.path()) == 1 {
            assert!(child.try_wait().unwrap().is_none(), "the child has ended by itself");
            std::thread::yield_now();
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(Uniform::in_file(path)? < SAVES);
    }
    Uniform::new(SAVES)?.1.save(path)?;
    assert_eq!((Uniform::in_file(path)?, files_in(folder.path())), (SAVES, 1), "the next save clears up");
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_leaves_the_last_checkpoint() -> Result<()> {
    use crate::process::{fill_the_disk, run_with_a_disk_to_fill};

    if let Some(path) = role() {
        let state = Uniform::new(2)?;
        state.0[0].to_vec()?;
        fill_the_disk(3_000_000);
        refused(state.1.save(path), &["run\" cannot be written"]);
        return Ok(());
    }
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("run");
    Uniform::new(1)?.1.save(path)?;
    run_with_a_disk_to_fill(path);
    assert_eq!((Uniform::in_file(path)?, files_in(folder.path())), (1, 1));
    refused(Uniform::new(1)?.1.save(path.join("below a file")), &["cannot be written"]);
    Ok(())
}

#[test]
fn moving_averages_load_only_for_their_own_parameters() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let [a, b] = [Tensor::<f32>::zeros(fast(), [2])?, Tensor::ones(fast(), [2])?].map(Tensor::requires_grad);
    let of = |parameters| Ema::new(parameters, 0.9).map(|ema| Checkpoint::default().part("ema", ema.state_dict()));
    of([&a, &b])?.snapshot()?.save(&file)?;
    refused(of([&b, &a])?.load(&file), &["ema.averages.0", "same order"]);
    of([&a, &b])?.load(&file)
}

#[test]
fn a_pending_fault_stops_a_save() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, spoilt) = (&folder.path().join("run"), Uniform::new(2)?);
    Uniform::new(1)?.1.save(path)?;
    let graph = fast().capture(|| Tensor::<f32>::ones(fast(), [4, 2])?.embedding(&vector(fast(), &[4])?))?;
    graph.replay()?;
    assert!(matches!(spoilt.1.save(path), Err(Error::Index { index: 4, .. })));
    assert_eq!((Uniform::in_file(path)?, files_in(folder.path())), (1, 1));
    Ok(())
}
