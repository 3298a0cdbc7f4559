//! A dispatch's arguments as bytes. The layouts are those of vulkern-build's header.rs and main.glsl.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::Result;
use crate::runtime::command::{Bound, BoundItem, Dispatch};
use crate::runtime::memory::{Block, Pool, Region};
use crate::vulkan::Usage;

/// The word of the push constants that holds a split grid's first workgroup.
pub const FIRST_GROUP: usize = 2;
const ARENA_BYTES: u64 = 64 << 10;

pub type Words = SmallVec<[u32; 32]>;

/// Room for the arguments that do not fit in push constants. A block is written once, front to back.
pub struct Arena {
    pool: Arc<Pool>,
    block: Option<Arc<Block>>,
    used: u64,
    /// The words of one dispatch. It stays, so that it grows only once.
    table: Vec<u32>,
}

pub struct Encoded {
    pub push: Words,
    /// What the push constants point into. It must live as long as the submissions.
    pub arguments: Option<Arc<Block>>,
}

impl Arena {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self { pool, block: None, used: 0, table: Vec::new() }
    }

    fn store_table(&mut self) -> Result<(Arc<Block>, u64)> {
        let bytes = (4 * self.table.len() as u64).next_multiple_of(128);
        let block = match self.block.take().filter(|block| self.used + bytes <= block.bytes) {
            Some(block) => block,
            None => {
                self.used = 0;
                self.pool.allocate(bytes.max(ARENA_BYTES), Usage::Arguments)?
            }
        };
        block.write(self.used, bytemuck::cast_slice(&self.table));
        let address = block.address + self.used;
        self.used += bytes;
        Ok((self.block.insert(block).clone(), address))
    }

    /// `spare_slot` is the address that a dispatch without a slot of its own is given.
    pub fn encode(&mut self, dispatch: &Dispatch, spare_slot: u64) -> Result<Encoded> {
        let op = dispatch.op;
        let items = &dispatch.items;
        let slot = dispatch.slot.as_ref().map_or(Ok(spare_slot), |slot| slot.address(op))?;
        let (checked, spills) = (dispatch.pipeline.checked, dispatch.pipeline.kernel.spills);
        let table = &mut self.table;
        table.clear();
        if checked {
            table.extend(halves(slot).into_iter().chain([0, 0]));
            for bound in items.iter().flat_map(|item| &item.buffers) {
                let shadow = address(op, bound.as_ref().and_then(|bound| bound.shadow.as_ref()))?;
                table.extend(shadow.into_iter().chain([bound.as_ref().map_or(0, |bound| bound.len), 0]));
            }
        }
        let blocks = 4 * table.len() as u64;
        let mut starts = blocks;
        if spills {
            for item in items {
                append_block(table, op, item)?;
                table.resize(table.len().next_multiple_of(2), 0);
            }
            starts = 4 * table.len() as u64;
            table.extend(items.iter().scan(0, |next, item| Some(std::mem::replace(next, *next + item.workgroups))));
        }

        let (arguments, base) = if table.is_empty() { None } else { Some(self.store_table()?) }.unzip();
        let base = base.unwrap_or_default();
        let push = &mut self.table;
        push.clear();
        push.extend(halves(if checked { base } else { slot }).into_iter().chain([0, dispatch.tag]));
        match spills {
            true => {
                push.extend(halves(base + blocks).into_iter().chain(halves(base + starts)).chain([items.len() as u32]))
            }
            false => append_block(push, op, &items[0])?,
        }
        Ok(Encoded { push: Words::from_slice(push), arguments })
    }
}

/// The buffers' addresses, then the parameters.
fn append_block(words: &mut Vec<u32>, op: &'static str, item: &BoundItem) -> Result<()> {
    for bound in &item.buffers {
        words.extend(address(op, bound.as_ref().map(|Bound { data, .. }| data))?);
    }
    words.extend_from_slice(&item.params);
    Ok(())
}

fn address(op: &'static str, region: Option<&Region>) -> Result<[u32; 2]> {
    region.map_or(Ok([0, 0]), |region| region.address(op).map(halves))
}

fn halves(address: u64) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}
