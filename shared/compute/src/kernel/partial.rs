//! A scan's result as bytes: a head, then each partition of distinct values.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_64;

use super::{Error, Question, Result, distinct, groups::Groups, numbers::overflow, tally::Tally};
use crate::{binary, texts::Texts};

const FORMAT: u8 = 1;

#[derive(Debug, Clone)]
pub struct Partial {
    pub summary: Summary,
    pub bytes: Bytes,
}

/// What is needed to fetch and check a partial.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// How many of the events scanned lay in the period's own window.
    pub inside: u64,
    pub outside: u64,
    pub size: u64,
    /// The head is this many bytes from the start.
    pub head_size: u64,
    /// The SHA-256 of the head, which holds the checksums of the rest.
    pub digest: String,
}

impl Summary {
    fn head(&self, bytes: &[u8]) -> Result<Head, &'static str> {
        if hex::encode(Sha256::digest(bytes)) != self.digest {
            return Err("it fails its digest");
        }
        if !bytes.starts_with(&[FORMAT]) {
            return Err("it was written by another release of Daybook");
        }
        let head: Head = binary::decode(FORMAT, bytes).ok_or("its head cannot be read")?;
        if (head.inside, head.outside, bytes.len() as u64) != (self.inside, self.outside, self.head_size) {
            return Err("it disagrees with its summary");
        }
        Ok(head)
    }

    /// Verifies a whole partial, or says what is wrong with it.
    pub fn verify(&self, bytes: &[u8]) -> Result<(), &'static str> {
        const CUT: &str = "it is cut short";
        let (head, mut rest) = bytes.split_at_checked(self.head_size as usize).ok_or(CUT)?;
        for partition in self.head(head)?.partitions {
            if xxh3_64(rest.split_off(..partition.size as usize).ok_or(CUT)?) != partition.checksum {
                return Err("its distinct values fail their checksum");
            }
        }
        Ok(())
    }
}

impl Partial {
    pub(super) fn new(head: &Head, partitions: &[Vec<u8>]) -> Self {
        let mut bytes = binary::encode(FORMAT, head);
        let (head_size, digest) = (bytes.len() as u64, hex::encode(Sha256::digest(&bytes)));
        bytes.reserve_exact(partitions.iter().map(Vec::len).sum());
        partitions.iter().for_each(|partition| bytes.extend_from_slice(partition));
        let (inside, outside, size) = (head.inside, head.outside, bytes.len() as u64);
        Self { summary: Summary { inside, outside, size, head_size, digest }, bytes: bytes.into() }
    }

    pub fn head(&self) -> &[u8] {
        self.bytes.get(..self.summary.head_size as usize).unwrap_or_default()
    }

    /// Bytes that are not there come back empty, and so fail their checksum.
    pub(super) fn part(&self, range: Range<u64>) -> &[u8] {
        self.bytes.get(range.start as usize..range.end as usize).unwrap_or_default()
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Head {
    pub inside: u64,
    pub outside: u64,
    pub values: Vec<Texts>,
    pub keys: Vec<u32>,
    pub tallies: Vec<Tally>,
    /// None without distinct values. A partition holds those of one metric after another.
    pub partitions: Vec<Checked>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Checked {
    size: u64,
    checksum: u64,
}

impl Checked {
    pub fn of(bytes: &[u8]) -> Self {
        Self { size: bytes.len() as u64, checksum: xxh3_64(bytes) }
    }
}

/// Where a partial's distinct values are, and how its groups are numbered where it was added.
pub(super) struct Rest {
    place: usize,
    partitions: Vec<(Range<u64>, u64)>,
    pub groups: Vec<u32>,
}

impl Rest {
    pub fn range(&self, partitions: Range<usize>) -> Range<u64> {
        self.partitions[partitions.start].0.start..self.partitions[partitions.end - 1].0.end
    }

    /// One partition out of `bytes`, which start with partition `first`.
    pub fn verified<'a>(&self, bytes: &'a [u8], first: usize, partition: usize) -> Result<&'a [u8]> {
        let ((range, checksum), start) = (&self.partitions[partition], self.partitions[first].0.start);
        let bytes = bytes.get((range.start - start) as usize..(range.end - start) as usize);
        let staged = Error::Staged { partial: self.place, cause: "its distinct values fail their checksum" };
        bytes.filter(|bytes| xxh3_64(bytes) == *checksum).ok_or(staged)
    }
}

/// All that is known of some events, their distinct values aside.
pub(super) struct State {
    pub inside: u64,
    pub outside: u64,
    pub groups: Groups,
    /// One for each measure of the question.
    pub tallies: Vec<Tally>,
    heads_added: usize,
}

impl State {
    pub fn new(question: &Question) -> Self {
        let tallies = question.measures().map(|(_, measure)| Tally::new(measure)).collect();
        Self { inside: 0, outside: 0, groups: Groups::new(question), tallies, heads_added: 0 }
    }

    /// Gives every group a place in every tally.
    pub fn grow(&mut self) {
        self.tallies.iter_mut().for_each(|tally| tally.grow(self.groups.keys.len()));
    }

    pub fn add_head(&mut self, question: &Question, summary: &Summary, bytes: &[u8]) -> Result<Rest> {
        let place = self.heads_added;
        self.heads_added += 1;
        let head = self
            .verified(question, summary, bytes)
            .map_err(|cause| Error::Staged { partial: place, cause })?;
        self.inside += head.inside;
        self.outside += head.outside;
        let groups = self.groups.adopt(&head.values, &head.keys);
        self.grow();
        for ((ours, theirs), (metric, _)) in
            self.tallies.iter_mut().zip(&head.tallies).zip(question.measures())
        {
            ours.merge(theirs, &groups).map_err(overflow(metric))?;
        }
        let partitions = head.partitions.iter().scan(summary.head_size, |end, partition| {
            let start = std::mem::replace(end, *end + partition.size);
            Some((start..*end, partition.checksum))
        });
        Ok(Rest { place, partitions: partitions.collect(), groups })
    }

    fn verified(&self, question: &Question, summary: &Summary, bytes: &[u8]) -> Result<Head, &'static str> {
        let head = summary.head(bytes)?;
        let has_distinct = question.measures().any(|(_, measure)| distinct::field(measure).is_some());
        let fits = head.values.len() == self.groups.dimensions.len()
            && head.partitions.len() == if has_distinct { distinct::PARTITIONS } else { 0 }
            && head.tallies.len() == self.tallies.len()
            && head.tallies.iter().zip(&self.tallies).all(|(theirs, ours)| theirs.is_like(ours));
        fits.then_some(head).ok_or("it answers another question")
    }
}
