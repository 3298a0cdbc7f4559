//! Which sequence holds which page of the cache. A full page is known by its tokens and by the page before it, so
//! sequences with a common prefix find and share it. Only a page with one holder is ever written.
//!
//! Layers with a sliding window have smaller caches. A page has a frame in those only while some sequence's window is
//! near it.

use std::collections::HashMap;

use crate::ops::llm::NO_PAGE;

type Key = (Option<u32>, Box<[i32]>);

#[derive(Clone, Copy)]
pub struct Window {
    pub tokens: usize,
    /// Tokens before it that are kept too, so that a short rewind costs nothing.
    pub slack: usize,
}

pub struct Pages {
    pub size: usize,
    pub window: Option<Window>,
    free: Vec<u32>,
    pages: Vec<Page>,
    full: HashMap<Key, u32>,
    free_frames: Vec<u32>,
    most_frames: usize,
}

#[derive(Clone, Default)]
struct Page {
    holders: usize,
    /// Once it is full.
    key: Option<Key>,
    /// Those holders whose window is near it. With any, it has a frame.
    watchers: usize,
    frame: u32,
}

/// A sequence's pages, and the tokens that they hold.
#[derive(Default)]
pub struct Held {
    pub pages: Vec<u32>,
    pub length: usize,
    /// It watches its pages from this one on.
    first_watched: usize,
}

impl Pages {
    pub fn new(count: usize, size: usize, window: Option<Window>) -> Self {
        let (free, pages) = ((0..count as u32).rev().collect(), vec![Page::default(); count]);
        Self { size, window, free, pages, full: HashMap::new(), free_frames: Vec::new(), most_frames: 0 }
    }

    pub fn count(&self) -> usize {
        self.pages.len()
    }

    pub fn free(&self) -> usize {
        self.free.len()
    }

    /// All frames are below this.
    pub fn most_frames(&self) -> usize {
        self.most_frames
    }

    pub fn frames_in_use(&self) -> usize {
        self.window.map_or(0, |_| self.most_frames - self.free_frames.len())
    }

    /// A sequence's page table for the windowed layers.
    pub fn frames(&self, held: &Held) -> Vec<u32> {
        let watched = held.pages[held.first_watched..].iter().map(|&page| self.pages[page as usize].frame);
        std::iter::repeat_n(NO_PAGE, held.first_watched).chain(watched).collect()
    }

    /// Takes over the full pages that already hold what comes next in `tokens`, as far as the window after them is there.
    pub fn share(&mut self, held: &mut Held, tokens: &[i32]) {
        let own = held.pages.len();
        if held.length != own * self.size {
            return;
        }
        let (mut usable, mut first_framed) = (own, held.first_watched);
        while (held.pages.len() + 1) * self.size <= tokens.len() {
            let Some(&page) = self.full.get(&self.key(held, held.pages.len(), tokens)) else { break };
            held.pages.push(page);
            if self.pages[page as usize].watchers == 0 {
                first_framed = held.pages.len();
            }
            if first_framed <= self.first_seen(held.pages.len() * self.size) {
                usable = held.pages.len();
            }
        }
        held.pages.truncate(usable);
        if usable > own {
            held.length = usable * self.size;
            let first = self.first_seen(held.length).max(held.first_watched);
            held.pages[own..].iter().for_each(|&page| self.pages[page as usize].holders += 1);
            held.pages[first.max(own)..].iter().for_each(|&page| self.watch(page));
            held.pages[held.first_watched..first.min(own)].iter().for_each(|&page| self.unwatch(page));
            held.first_watched = first;
        }
    }

    /// Makes room for `end` tokens, or takes nothing and says how many pages are lacking.
    pub fn reserve(&mut self, held: &mut Held, end: usize) -> Result<(), usize> {
        let wanted = end.div_ceil(self.size).saturating_sub(held.pages.len());
        let left = self.free.len().checked_sub(wanted).ok_or_else(|| wanted - self.free.len())?;
        for page in self.free.split_off(left).into_iter().rev() {
            self.pages[page as usize].holders = 1;
            self.watch(page);
            held.pages.push(page);
        }
        Ok(())
    }

    /// Notes that `tokens` are all in the cache now. A page that has become the twin of another gives way to it.
    pub fn advance(&mut self, held: &mut Held, tokens: &[i32]) {
        for index in held.length / self.size..tokens.len() / self.size {
            let (key, own) = (self.key(held, index, tokens), held.pages[index]);
            let Some(&twin) = self.full.get(&key) else {
                self.pages[own as usize].key = Some(key.clone());
                self.full.insert(key, own);
                continue;
            };
            if self.pages[twin as usize].watchers == 0 {
                self.pages[twin as usize].frame = self.pages[own as usize].frame;
                self.pages[own as usize].watchers = 0;
            } else {
                self.unwatch(own);
            }
            self.pages[twin as usize].watchers += 1;
            self.pages[twin as usize].holders += 1;
            held.pages[index] = twin;
            self.release(own);
        }
        held.length = tokens.len();
        let slack = self.window.map_or(0, |window| window.slack);
        let first = self.first_seen(held.length.saturating_sub(slack)).max(held.first_watched);
        held.pages[held.first_watched..first].iter().for_each(|&page| self.unwatch(page));
        held.first_watched = first;
    }

    /// Keeps at most `length` tokens. A cut through a shared page goes back to its start, and one whose window is gone
    /// keeps nothing.
    pub fn truncate(&mut self, held: &mut Held, length: usize) {
        let mut length = held.length.min(length);
        if !length.is_multiple_of(self.size) {
            match held.pages[length / self.size] {
                page if self.pages[page as usize].holders == 1 => self.forget(page),
                _ => length -= length % self.size,
            }
        }
        held.length = if self.first_seen(length) < held.first_watched { 0 } else { length };
        let kept = held.length.div_ceil(self.size);
        held.pages[kept.max(held.first_watched)..].iter().for_each(|&page| self.unwatch(page));
        held.first_watched = held.first_watched.min(kept);
        held.pages.drain(kept..).for_each(|page| self.release(page));
    }

    /// The first page that a windowed layer reads for the token after `length` others.
    fn first_seen(&self, length: usize) -> usize {
        self.window.map_or(0, |window| (length + 1).saturating_sub(window.tokens) / self.size)
    }

    fn key(&self, held: &Held, index: usize, tokens: &[i32]) -> Key {
        (held.pages[..index].last().copied(), tokens[index * self.size..][..self.size].into())
    }

    fn watch(&mut self, page: u32) {
        let page = &mut self.pages[page as usize];
        page.watchers += 1;
        if page.watchers == 1 {
            page.frame = self.free_frames.pop().unwrap_or(self.most_frames as u32);
            self.most_frames = self.most_frames.max(page.frame as usize + 1);
        }
    }

    fn unwatch(&mut self, page: u32) {
        let page = &mut self.pages[page as usize];
        page.watchers -= 1;
        self.free_frames.extend((page.watchers == 0).then_some(page.frame));
    }

    fn forget(&mut self, page: u32) {
        if let Some(key) = self.pages[page as usize].key.take() {
            self.full.remove(&key);
        }
    }

    fn release(&mut self, page: u32) {
        self.pages[page as usize].holders -= 1;
        if self.pages[page as usize].holders == 0 {
            self.forget(page);
            self.free.push(page);
        }
    }
}
