//! SentencePiece's byte-pair encoding. It joins the neighbours that make the piece of the highest score, and among
//! equal scores the leftmost, which no list of ranked merges can express.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

pub struct Pieces {
    /// Each piece that merges can make, with its id and the rank of its score. Equal scores share a rank.
    merged: HashMap<String, (u32, usize)>,
    bytes: Vec<Option<u32>>,
    unknown: u32,
}

impl Pieces {
    /// `is_merged` tells the ordinary pieces from those that only stand for something.
    pub fn new(tokens: &[String], scores: &[f64], is_merged: impl Fn(usize) -> bool, unknown: u32) -> Self {
        let mut sorted = scores.to_vec();
        sorted.sort_by(|a, b| b.total_cmp(a));
        let rank = |score: f64| sorted.partition_point(|&other| other > score);
        let pieces = tokens.iter().zip(scores).enumerate().filter(|(id, _)| is_merged(*id));
        let ids: HashMap<&str, u32> = tokens.iter().map(String::as_str).zip(0..).collect();
        Self {
            merged: pieces.map(|(id, (token, &score))| (token.clone(), (id as u32, rank(score)))).collect(),
            bytes: (0..=255).map(|byte: u8| ids.get(format!("<0x{byte:02X}>").as_str()).copied()).collect(),
            unknown,
        }
    }

    pub fn encode(&self, text: &str, ids: &mut Vec<u32>) {
        // By a symbol's first byte, where it ends and where the one before it starts. One that is merged away ends at 0.
        let (mut ends, mut previous) = (vec![0; text.len() + 1], vec![None; text.len() + 1]);
        for (start, symbol) in text.char_indices() {
            ends[start] = start + symbol.len_utf8();
            previous[ends[start]] = Some(start);
        }
        let pair_at = |ends: &[usize], start: usize| {
            let end = ends[ends[start]];
            self.merged.get(text.get(start..end).filter(|_| end > 0)?).map(|&(_, rank)| Reverse((rank, start, end)))
        };
        let mut pairs: BinaryHeap<_> = text.char_indices().filter_map(|(start, _)| pair_at(&ends, start)).collect();
        while let Some(Reverse((_, start, end))) = pairs.pop() {
            let middle = ends[start];
            if middle != 0 && ends[middle] == end {
                (ends[start], ends[middle], previous[end]) = (end, 0, Some(start));
                pairs.extend(previous[start].into_iter().chain([start]).filter_map(|start| pair_at(&ends, start)));
            }
        }

        let mut start = 0;
        let first = ids.len();
        while start < text.len() {
            let symbol = &text[start..ends[start]];
            let as_bytes = || symbol.bytes().map(|byte| self.bytes[usize::from(byte)]).collect();
            match self.merged.get(symbol).map(|&(id, _)| vec![id]).or_else(as_bytes) {
                Some(found) => ids.extend(found),
                None if ids[first..].last() == Some(&self.unknown) => {}
                None => ids.push(self.unknown),
            }
            start = ends[start];
        }
    }
}
