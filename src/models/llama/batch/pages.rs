//! Which sequence holds which page of the cache. A full page is known by its tokens and by the page before it, so
//! sequences with a common prefix find and share it. Only a page with one holder is ever written.

use std::collections::HashMap;

type Key = (Option<u32>, Box<[i32]>);

pub struct Pages {
    pub size: usize,
    free: Vec<u32>,
    /// For each page its number of holders, and its key once it is full.
    pages: Vec<(usize, Option<Key>)>,
    full: HashMap<Key, u32>,
}

/// A sequence's pages, and the tokens that they hold.
#[derive(Default)]
pub struct Held {
    pub pages: Vec<u32>,
    pub length: usize,
}

impl Pages {
    pub fn new(count: usize, size: usize) -> Self {
        Self { size, free: (0..count as u32).rev().collect(), pages: vec![(0, None); count], full: HashMap::new() }
    }

    pub fn count(&self) -> usize {
        self.pages.len()
    }

    pub fn free(&self) -> usize {
        self.free.len()
    }

    /// Takes over the full pages that already hold what comes next in `tokens`.
    pub fn share(&mut self, held: &mut Held, tokens: &[i32]) {
        while held.length == held.pages.len() * self.size && held.length + self.size <= tokens.len() {
            let Some(&page) = self.full.get(&self.key(held, held.pages.len(), tokens)) else { break };
            self.pages[page as usize].0 += 1;
            held.pages.push(page);
            held.length += self.size;
        }
    }

    /// Makes room for `end` tokens, or takes nothing and says how many pages are lacking.
    pub fn reserve(&mut self, held: &mut Held, end: usize) -> Result<(), usize> {
        let wanted = end.div_ceil(self.size).saturating_sub(held.pages.len());
        let left = self.free.len().checked_sub(wanted).ok_or_else(|| wanted - self.free.len())?;
        for page in self.free.drain(left..).rev() {
            self.pages[page as usize].0 = 1;
            held.pages.push(page);
        }
        Ok(())
    }

    /// Notes that `tokens` are all in the cache now. A page that has become the twin of another gives way to it.
    pub fn advance(&mut self, held: &mut Held, tokens: &[i32]) {
        for index in held.length / self.size..tokens.len() / self.size {
            let (key, own) = (self.key(held, index, tokens), held.pages[index]);
            if let Some(&twin) = self.full.get(&key) {
                self.pages[twin as usize].0 += 1;
                held.pages[index] = twin;
                self.release(own);
            } else {
                self.pages[own as usize].1 = Some(key.clone());
                self.full.insert(key, own);
            }
        }
        held.length = tokens.len();
    }

    /// Keeps at most `length` tokens. A cut through a shared page goes back to its start.
    pub fn truncate(&mut self, held: &mut Held, length: usize) {
        held.length = held.length.min(length);
        if !held.length.is_multiple_of(self.size) {
            match held.pages[held.length / self.size] {
                page if self.pages[page as usize].0 == 1 => self.forget(page),
                _ => held.length -= held.length % self.size,
            }
        }
        held.pages.drain(held.length.div_ceil(self.size)..).for_each(|page| self.release(page));
    }

    fn key(&self, held: &Held, index: usize, tokens: &[i32]) -> Key {
        (held.pages[..index].last().copied(), tokens[index * self.size..][..self.size].into())
    }

    fn forget(&mut self, page: u32) {
        if let Some(key) = self.pages[page as usize].1.take() {
            self.full.remove(&key);
        }
    }

    fn release(&mut self, page: u32) {
        self.pages[page as usize].0 -= 1;
        if self.pages[page as usize].0 == 0 {
            self.forget(page);
            self.free.push(page);
        }
    }
}
