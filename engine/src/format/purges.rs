//! The purges that a volume has carried out. A volume that was away compares its table with the
//! others' to learn what it missed.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut};

use super::{BODY_START, Magic, TEXT_LENGTH_BYTES, VolumeId, put_text, seal, take_text, unseal};
use crate::Prefix;

pub(crate) const MAGIC: Magic = *b"RINGCPRG";
const HEAD_BYTES: usize = 26;

/// Purges are numbered by their Unix time in microseconds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Purges {
    recent: BTreeMap<u64, Prefix>,
    /// The newest purge that no longer fits.
    forgotten: u64,
}

impl Purges {
    pub const BYTES: usize = 32 << 10;
    /// No clock gives more, and past it new purges could run out of numbers.
    pub const MAX_NUMBER: u64 = 1 << 62;

    pub fn newest(&self) -> u64 {
        self.recent.keys().next_back().copied().unwrap_or(self.forgotten)
    }

    pub fn add(&mut self, unix_micros: u64, prefix: Prefix) {
        self.recent.insert(unix_micros.max(self.newest().saturating_add(1)), prefix);
        self.trim();
    }

    pub fn merge(&mut self, other: &Self) {
        self.recent.extend(other.recent.clone());
        self.forgotten = self.forgotten.max(other.forgotten);
        self.recent.retain(|&number, _| number > self.forgotten);
        self.trim();
    }

    /// What a volume with the table `own` must still purge: everything, if it fell too far behind.
    pub fn missed_by(&self, own: &Self) -> Vec<Prefix> {
        if self.forgotten > own.newest() {
            return vec![Prefix::new("")];
        }
        let missed = self.recent.iter().filter(|(number, _)| !own.recent.contains_key(number));
        missed.map(|(_, prefix)| prefix.clone()).collect()
    }

    pub fn encode(&self, volume: VolumeId, table: &mut [u8]) {
        seal(table, &MAGIC, |out| {
            out.put_u128_le(volume.0);
            out.put_u64_le(self.forgotten);
            out.put_u16_le(self.recent.len() as u16);
            for (number, prefix) in &self.recent {
                out.put_u64_le(*number);
                put_text(out, prefix.as_str());
            }
        });
    }

    pub fn decode(table: &[u8], volume: VolumeId) -> Option<Self> {
        let mut body = unseal(table, &MAGIC)?;
        let mut head = body.split_off(..HEAD_BYTES)?;
        if head.get_u128_le() != volume.0 {
            return None;
        }
        let forgotten = head.get_u64_le();
        let recent = (0..head.get_u16_le())
            .map(|_| Some((body.try_get_u64_le().ok()?, Prefix::new(take_text(&mut body)?))))
            .collect::<Option<_>>()?;
        Some(Self { recent, forgotten }).filter(|it| it.newest().max(forgotten) <= Self::MAX_NUMBER)
    }

    fn trim(&mut self) {
        let cost = |prefix: &Prefix| size_of::<u64>() + TEXT_LENGTH_BYTES + prefix.as_str().len();
        let mut bytes = BODY_START + HEAD_BYTES + self.recent.values().map(cost).sum::<usize>();
        while bytes > Self::BYTES {
            let (number, prefix) = self.recent.pop_first().expect("a purge that overflows");
            bytes -= cost(&prefix);
            self.forgotten = number;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_with_no_numbers_left_counts_as_damaged() {
        let mut table = vec![0; Purges::BYTES];
        Purges { forgotten: u64::MAX, ..Purges::default() }.encode(VolumeId(1), &mut table);
        assert_eq!(Purges::decode(&table, VolumeId(1)), None);
    }

    #[test]
    fn a_volume_that_missed_more_than_the_table_holds_purges_everything() {
        let mut all = Purges::default();
        all.add(5, Prefix::new("/first"));
        let away = all.clone();
        all.add(5, Prefix::new("/second"));
        assert_eq!(all.missed_by(&away), [Prefix::new("/second")]);

        (0..100).for_each(|_| all.add(5, Prefix::new(&"/x".repeat(500))));
        assert_eq!(all.missed_by(&away), [Prefix::new("")]);
        assert_eq!(all.missed_by(&all), []);

        let mut table = vec![0; Purges::BYTES];
        all.encode(VolumeId(1), &mut table);
        assert_eq!(Purges::decode(&table, VolumeId(1)), Some(all));
        assert_eq!(Purges::decode(&table, VolumeId(2)), None);
    }
}
