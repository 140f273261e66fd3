//! The arithmetic that rebuilds an erasure-coded block from the others of its group. No I/O.
//!
//! Each unit is a sum of multiples of the data units, in GF(256). So any missing one is a sum of
//! multiples of as many others as there are data units.

/// x^8 + x^4 + x^3 + x^2 + 1, without its first term.
const POLYNOMIAL: u8 = 0x1d;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Codec {
    ReedSolomon,
    Xor,
    /// Its data is read, but not rebuilt.
    Other,
}

impl Codec {
    pub fn named(name: &str) -> Self {
        match name {
            "rs" => Self::ReedSolomon,
            "xor" => Self::Xor,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Code {
    pub codec: Codec,
    pub data_units: usize,
    pub parity_units: usize,
}

impl Code {
    /// What the low bits of a block's id can number.
    pub const MAX_UNITS: usize = 16;

    /// The multiples of `units` that add up to the data unit `missing`.
    pub fn factors(self, units: &[usize], missing: usize) -> Option<Vec<u8>> {
        if self.codec == Codec::Other || units.len() != self.data_units {
            return None;
        }
        // An equation for each data unit, solved by Gauss-Jordan elimination.
        let equation = |data| {
            let terms = units.iter().map(|&unit| self.weight(unit, data));
            terms.chain([(data == missing).into()]).collect()
        };
        let mut rows: Vec<Vec<u8>> = (0..self.data_units).map(equation).collect();
        for column in 0..self.data_units {
            let pivot = (column..self.data_units).find(|&row| rows[row][column] != 0)?;
            rows.swap(column, pivot);
            let scale = inverse(rows[column][column]);
            let pivot: Vec<_> = rows[column].iter().map(|&it| product(it, scale)).collect();
            for row in &mut rows {
                let factor = row[column];
                add_multiple(row, &pivot, factor);
            }
            rows[column] = pivot;
        }
        Some(rows.iter().map(|row| row[self.data_units]).collect())
    }

    /// How many times `unit` holds the data unit `data`. Hadoop's matrix is Cauchy's.
    fn weight(self, unit: usize, data: usize) -> u8 {
        match self.codec {
            _ if unit < self.data_units => (unit == data).into(),
            Codec::ReedSolomon => inverse((unit ^ data) as u8),
            _ => 1,
        }
    }
}

pub(super) fn add_multiple(sum: &mut [u8], bytes: &[u8], factor: u8) {
    sum.iter_mut().zip(bytes).for_each(|(sum, &byte)| *sum ^= product(byte, factor));
}

/// Without tables or branches, so that the compiler does many bytes at once.
#[inline]
fn product(mut byte: u8, factor: u8) -> u8 {
    let mut sum = 0;
    for bit in 0..8 {
        sum ^= byte & (factor >> bit & 1).wrapping_neg();
        byte = byte << 1 ^ POLYNOMIAL & (byte >> 7).wrapping_neg();
    }
    sum
}

fn inverse(byte: u8) -> u8 {
    (1..=u8::MAX).find(|&other| product(byte, other) == 1).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_data_unit_is_rebuilt_from_any_others() {
        let mut random = fastrand::Rng::with_seed(1);
        for (codec, data_units, parity_units) in
            [(Codec::Xor, 2, 1), (Codec::ReedSolomon, 3, 2), (Codec::ReedSolomon, 10, 4)]
        {
            let code = Code { codec, data_units, parity_units };
            for _ in 0..50 {
                let data: Vec<u8> = (0..data_units).map(|_| random.u8(..)).collect();
                let byte_of = |unit| {
                    (0..data_units)
                        .fold(0, |sum, it| sum ^ product(data[it], code.weight(unit, it)))
                };
                let missing = random.usize(..data_units);
                let others = (0..data_units + parity_units).filter(|&unit| unit != missing);
                let units = random.choose_multiple(others, data_units);
                let mut sum = [0];
                for (&unit, factor) in units.iter().zip(code.factors(&units, missing).unwrap()) {
                    add_multiple(&mut sum, &[byte_of(unit)], factor);
                }
                assert_eq!(sum, [data[missing]], "{missing} from {units:?}");
            }
        }
    }
}
