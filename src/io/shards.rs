//! Writing tensors as shards with their index, so that the folder always holds one whole set.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::atomic::{self, Staged};
use super::file::read_text;
use super::save::{Snapshot, size};
use super::{INDEX, SINGLE, failure};
use crate::{Result, StateDict};

const EXTENSION: &str = ".safetensors";
/// What a shard's name has while the set changes. A kill may have left the index with either.
const INTERIM: [&str; 2] = [".next", ".after-next"];

/// Writes `state` into `folder` as Hugging Face does: `model-00001-of-0000N.safetensors` and so on, and
/// `model.safetensors.index.json`. Only a shard of one tensor has more than `max_shard_bytes` of data.
///
/// An older set stays whole until the new one is, so the disk needs room for both. Its shards are then removed.
///
/// # Errors
/// As [`save`](super::save), and [`Error::File`](crate::Error::File) if the folder has a `model.safetensors`, which
/// readers would take instead.
pub fn save_sharded(folder: impl AsRef<Path>, state: &StateDict, max_shard_bytes: u64) -> Result<()> {
    let folder = folder.as_ref();
    let snapshot = Snapshot::of(state)?;
    std::fs::create_dir_all(folder).map_err(|error| failure(folder, format_args!("cannot be made: {error}")))?;
    if folder.join(SINGLE).exists() {
        return Err(failure(&folder.join(SINGLE), "would hide the shards: remove it, or save to another folder"));
    }
    let index = folder.join(INDEX);
    let shards = cut(state, max_shard_bytes);
    let name = |at: usize, mark: &str| format!("model-{:05}-of-{:05}{mark}{EXTENSION}", at + 1, shards.len());
    let write_index = |mark: &str| {
        let places =
            shards.iter().enumerate().flat_map(|(at, shard)| shard.keys().map(move |key| (key, name(at, mark))));
        let total: usize = state.values().map(size).sum();
        let text = json!({ "metadata": { "total_size": total }, "weight_map": Value::from_iter(places) });
        atomic::replace(&index, format!("{text:#}\n").as_bytes())
    };
    let stage =
        |(at, shard)| Staged::new(&folder.join(name(at, "")), Some(&index), |sink| snapshot.write(&index, shard, sink));
    let staged: Vec<_> = shards.iter().enumerate().map(stage).collect::<Result<_>>()?;
    drop(snapshot);

    // No rename replaces several files at once, so the index points to other names meanwhile.
    let mut old = listed_shards(&index);
    if (0..shards.len()).any(|at| old.contains(&name(at, ""))) {
        let mark = INTERIM[usize::from(old.contains(&name(0, INTERIM[0])))];
        let linked = staged.iter().enumerate().try_for_each(|(at, shard)| shard.also_as(&folder.join(name(at, mark))));
        let interim = (0..shards.len()).map(|at| name(at, mark));
        linked.and_then(|()| write_index(mark)).inspect_err(|_| remove(folder, interim.clone()))?;
        old.extend(interim);
    }
    staged.into_iter().try_for_each(Staged::commit)?;
    write_index("")?;
    remove(folder, old.into_iter().filter(|old| (0..shards.len()).all(|at| *old != name(at, ""))));
    Ok(())
}

fn cut(state: &StateDict, max_shard_bytes: u64) -> Vec<StateDict> {
    let mut shards: Vec<(u64, StateDict)> = Vec::new();
    for (name, tensor) in state {
        let open = shards.pop_if(|(used, _)| *used + size(tensor) as u64 <= max_shard_bytes);
        let (used, mut shard) = open.unwrap_or_default();
        shard.insert(name.clone(), tensor.clone());
        shards.push((used + size(tensor) as u64, shard));
    }
    shards.into_iter().map(|(_, shard)| shard).collect()
}

/// The shards of an index that are named as ours are. Nothing else is ours to remove.
fn listed_shards(index: &Path) -> BTreeSet<String> {
    let index: Value = read_text(index).ok().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    let names = index["weight_map"].as_object().into_iter().flat_map(|map| map.values()).filter_map(Value::as_str);
    let is_ours = |name: &&str| name.starts_with("model-") && name.ends_with(EXTENSION) && !name.contains(['/', '\\']);
    names.filter(is_ours).map(String::from).collect()
}

fn remove(folder: &Path, names: impl Iterator<Item = String>) {
    // One that stays only takes room.
    names.for_each(|name| drop(std::fs::remove_file(folder.join(name))));
}
