//! The loader's order, its shares and its checkpoints.

use vulkern::io::{self, BatchPlan, Loader, LoaderOptions, Weights};
use vulkern::{Error, Result, Tensor};

use crate::{fast, refused};

type Batch = (Tensor<u32>, u64);

fn loader(options: LoaderOptions) -> Result<Loader<Batch>> {
    Loader::new(fast(), 11, 4, options, |plan: BatchPlan| {
        let indices: Vec<u32> = plan.indices.iter().map(|&at| at as u32).collect();
        Ok((Tensor::from_slice(fast(), &indices, [indices.len()])?, plan.seed))
    })
}

fn read(batches: impl Iterator<Item = Result<Batch>>) -> Result<Vec<(Vec<u32>, u64)>> {
    batches.map(|batch| batch.and_then(|(indices, seed)| Ok((indices.to_vec()?, seed)))).collect()
}

fn items(loader: &mut Loader<Batch>) -> Result<Vec<u32>> {
    Ok(read(loader.epoch())?.into_iter().flat_map(|(indices, _)| indices).collect())
}

#[test]
fn each_epoch_is_a_new_order_that_only_the_seed_decides() -> Result<()> {
    let options = LoaderOptions::default().seed(5);
    let in_order: Vec<u32> = (0..11).collect();
    assert_eq!(items(&mut loader(options.shuffle(false))?)?, in_order);
    let mut shuffled = loader(options)?;
    let (mut first, second) = (items(&mut shuffled)?, items(&mut shuffled)?);
    assert!(first != second && first != in_order && first != items(&mut loader(options.seed(6))?)?);
    assert_eq!(read(loader(options.workers(1))?.take(7))?, read(loader(options.workers(3))?.take(7))?);
    assert_eq!(items(&mut loader(options.drop_last(true))?)?, first[..8]);
    for rank in 0..2 {
        let share: Vec<u32> = first[..10].iter().copied().skip(rank).step_by(2).collect();
        assert_eq!(items(&mut loader(options.split(rank, 2))?)?, share);
    }
    first.sort_unstable();
    assert_eq!(first, in_order);
    Ok(())
}

#[test]
fn it_resumes_from_a_file() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("loader.safetensors");
    let (mut first, mut second) = (loader(LoaderOptions::default())?, loader(LoaderOptions::default())?);
    read(first.by_ref().take(4))?;
    io::save(&path, &first.state_dict())?;
    second.next_batch()?;
    Weights::open(&path)?.load_into(&second.state_dict())?;
    assert_eq!(read(second.take(5))?, read(first.take(5))?);

    let load = |options| Weights::open(&path)?.load_into(&loader(options)?.state_dict());
    let same = LoaderOptions::default();
    refused(load(same.seed(3)), &["seed 0", "seed 3"]);
    refused(load(same.drop_last(true)), &["drop_last true"]);
    refused(load(same.split(0, 2)), &["ranks 2"]);
    load(same.workers(1))?;
    Ok(())
}

#[test]
fn errors_and_panics_come_with_their_batch() -> Result<()> {
    assert!(matches!(loader(LoaderOptions::default().split(2, 2)), Err(Error::Argument { argument: "rank", .. })));
    assert!(matches!(loader(LoaderOptions::default().split(0, 12)), Err(Error::Argument { argument: "len", .. })));
    let mut loader =
        Loader::new(fast(), 4, 1, LoaderOptions::default().shuffle(false), |plan| match plan.indices[0] {
            1 => Err(Error::argument("decode", "item", "a picture", 1)),
            2 => panic!("a bug in the user's code"),
            at => Ok(at),
        })?;
    assert_eq!(loader.next_batch()?, 0);
    assert!(matches!(loader.next_batch(), Err(Error::Argument { op: "decode", .. })));
    assert!(matches!(loader.next_batch(), Err(Error::Unsupported { op: "Loader", .. })));
    assert_eq!(loader.next_batch()?, 3);
    Ok(())
}
