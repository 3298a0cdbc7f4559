//! Columns that share a cursor on the device. A row of each is one entry.

use crate::{Device, Element, Error, Result, Tensor, kernels};

/// A column as the kernels see it, with its name for errors.
pub enum Column {
    Words(&'static str, Tensor<u32>),
    Flags(&'static str, Tensor<bool>),
}

impl Column {
    /// For an element of 32 bits.
    pub fn words<T: Element>(name: &'static str, x: &Tensor<T>) -> Self {
        Self::Words(name, x.reinterpret())
    }
}

/// Pairs of a table's column and the same of some entries, for each width of element.
type Pairs<'a, T> = Vec<(&'static str, &'a Tensor<T>, &'a Tensor<T>)>;

fn paired<'a>(table: &'a [Column], entries: &'a [Column]) -> (Pairs<'a, u32>, Pairs<'a, bool>) {
    let (mut words, mut flags) = (Vec::new(), Vec::new());
    for pair in table.iter().zip(entries) {
        match pair {
            (Column::Words(name, column), Column::Words(_, x)) => words.push((*name, column, x)),
            (Column::Flags(name, column), Column::Flags(_, x)) => flags.push((*name, column, x)),
            _ => unreachable!("both list the same fields"),
        }
    }
    (words, flags)
}

#[derive(Debug, Clone)]
pub struct Cursor {
    /// The next row, and the rows in use.
    pub words: Tensor<u32>,
    pub capacity: usize,
}

impl Cursor {
    pub fn new(op: &'static str, argument: &'static str, device: &Device, capacity: usize) -> Result<Self> {
        if !(1..=i32::MAX as usize).contains(&capacity) {
            return Err(Error::argument(op, argument, "at least 1 and below 2³¹", capacity));
        }
        Ok(Self { words: Tensor::filled(op, device, &[2], 0)?, capacity })
    }

    /// Empties `table`.
    pub fn reset(&self, table: &[Column]) -> Result<()> {
        for column in table {
            match column {
                Column::Words(_, x) => x.storage().discard("reset")?,
                Column::Flags(_, x) => x.storage().discard("reset")?,
            }
        }
        self.words.copy_from(&Tensor::zeros(self.words.device(), [])?)
    }

    pub fn used(&self, op: &'static str) -> Result<usize> {
        Ok(self.words.read(op)?[1] as usize)
    }

    /// Appends a batch of so many `rows` to a ring, or with `None` one row to a table that can fill up.
    pub fn append(&self, op: &'static str, table: &[Column], entries: &[Column], rows: Option<usize>) -> Result<()> {
        let (words, flags) = paired(table, entries);
        let (words, flags) = (self.checked(op, words, rows)?, self.checked(op, flags, rows)?);
        let place = &Tensor::uninit(op, self.words.device(), [1])?;
        let ring = rows.is_some();
        let rows = rows.unwrap_or(1);
        self.words.device().refusing(op, || {
            kernels::RlClaim { cursor: &self.words, place, rows, capacity: self.capacity, ring }.launch_as(op)?;
            self.put(op, place, &words, rows)?;
            self.put(op, place, &flags, rows)
        })
    }

    fn checked<T: Element>(
        &self,
        op: &'static str,
        pairs: Pairs<T>,
        rows: Option<usize>,
    ) -> Result<Vec<[Tensor<T>; 2]>> {
        let check = |&(name, column, x): &(_, &Tensor<T>, &Tensor<T>)| {
            x.expect_shape(op, name, [rows.as_slice(), &column.shape()[1..]].concat())?;
            x.expect_device(op, name, self.words.device())?;
            let own = pairs.iter().any(|(_, column, _)| x.shares_storage(column));
            Ok([column.clone(), if own { x.untracked_copy(op)? } else { x.untracked_contiguous(op)? }])
        };
        pairs.iter().map(check).collect()
    }

    fn put<T: Element>(
        &self,
        op: &'static str,
        place: &Tensor<u32>,
        pairs: &[[Tensor<T>; 2]],
        rows: usize,
    ) -> Result<()> {
        let capacity = self.capacity;
        let items = pairs.iter().map(|[table, x]| {
            let width = table.numel() / capacity;
            kernels::RlPut { place, x, table, rows, width, capacity }
        });
        kernels::RlPut::launch_all(op, items)
    }

    /// Fills `entries` with the rows that `draw` picks.
    pub fn sample(&self, op: &'static str, table: &[Column], entries: &[Column], draw: &Tensor<u32>) -> Result<()> {
        let (words, flags) = paired(table, entries);
        self.take(op, words, draw)?;
        self.take(op, flags, draw)
    }

    fn take<T: Element>(&self, op: &'static str, pairs: Pairs<T>, draw: &Tensor<u32>) -> Result<()> {
        let cursor = &self.words;
        let capacity = self.capacity;
        let items = pairs.into_iter().map(|(_, table, y)| {
            let rows = y.shape()[0];
            let width = table.numel() / capacity;
            kernels::RlTake { cursor, draw, table, y, rows, width, capacity }
        });
        kernels::RlTake::launch_all(op, items)
    }
}
