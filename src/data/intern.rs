//! Ranks a low-cardinality column in one pass, so that only its distinct values are sorted.

use hashbrown::HashMap;

use super::Ranks;
use super::order_key::to_order_key;
use crate::error::Result;
use crate::memory::try_with_capacity;
use crate::simd::ROUNDING_BIAS;

/// The ID of an integer in the range of `i16` is that integer plus this offset.
const INTEGER_ID_OFFSET: f64 = (1 << 15) as f64;

/// Assigns each row an ID that identifies its value.
pub(super) struct Interner {
    value_ids: Vec<u16>,
    /// `None` while all values are integers in the range of `i16`, which need no lookup.
    table: Option<InternTable>,
}

impl Interner {
    /// Above this cardinality the table exceeds the cache, and sorting all rows is faster.
    const MAX_DISTINCT_VALUES: usize = 1 << 13;

    pub fn new(row_count: usize) -> Result<Self> {
        Ok(Interner { value_ids: try_with_capacity(row_count)?, table: None })
    }

    /// Appends `values` to the column. Returns `false` once there are too many distinct values.
    #[inline(always)]
    pub fn try_extend(&mut self, values: &[f64]) -> bool {
        let start = self.value_ids.len();
        self.value_ids.resize(start + values.len(), 0);
        let (old_ids, new_ids) = self.value_ids.split_at_mut(start);
        if self.table.is_none() {
            let mut all_integers = true;
            for (id, &value) in new_ids.iter_mut().zip(values) {
                *id = (value + (ROUNDING_BIAS + INTEGER_ID_OFFSET)).to_bits() as u16;
                all_integers &= decode_integer_id(*id) == value;
            }
            if all_integers {
                return true;
            }
            // The old IDs are `u16`, so their replacements cannot overflow.
            let table = self.table.insert(InternTable::new());
            old_ids.iter_mut().for_each(|id| *id = table.intern_value(decode_integer_id(*id)));
        }
        match &mut self.table {
            Some(table) if table.ids_by_key.len() <= Self::MAX_DISTINCT_VALUES => {
                for (id, &value) in new_ids.iter_mut().zip(values) {
                    *id = table.intern_value(value);
                }
                true
            }
            _ => false,
        }
    }

    /// Returns the ranks and the ascending distinct order keys.
    pub fn into_ranks(self) -> Result<(Ranks, Vec<u64>)> {
        let ids = self.value_ids.iter();
        let (min_id, max_id) =
            ids.clone().fold((u16::MAX, 0), |(min, max), &id| (min.min(id), max.max(id)));
        let to_index = |id: u16| usize::from(id - min_id);
        let mut rank_table = vec![0; to_index(max_id) + 1];
        let mut keys_and_ids = match self.table {
            Some(table) => Vec::from_iter(table.ids_by_key),
            None => {
                // Until it is filled with ranks, `rank_table` marks the IDs that occur.
                ids.clone().for_each(|&id| rank_table[to_index(id)] = 1);
                (min_id..=max_id)
                    .filter(|&id| rank_table[to_index(id)] == 1)
                    .map(|id| (to_order_key(decode_integer_id(id)), id))
                    .collect()
            }
        };
        // The keys are distinct, so the result is independent of the table's iteration order.
        keys_and_ids.sort_unstable_by_key(|&(key, _)| key);
        for (&(_, id), rank) in keys_and_ids.iter().zip(0..) {
            rank_table[to_index(id)] = rank;
        }
        let rank_count = keys_and_ids.len();
        let is_identity = rank_table.iter().copied().eq(0..rank_count as u32);
        let ranks = if is_identity {
            Ranks::from_dense(ids.map(|&id| (id - min_id).into()), rank_count)?
        } else {
            Ranks::from_dense(ids.map(|&id| rank_table[to_index(id)]), rank_count)?
        };
        Ok((ranks, keys_and_ids.into_iter().map(|(key, _)| key).collect()))
    }
}

#[inline(always)]
fn decode_integer_id(id: u16) -> f64 {
    f64::from(id) - INTEGER_ID_OFFSET
}

/// Assigns consecutive IDs to values in order of first occurrence.
struct InternTable {
    ids_by_key: HashMap<u64, u16>,
}

impl InternTable {
    /// The capacity of 1024 buckets. A low load factor avoids most second probes.
    const INITIAL_CAPACITY: usize = 896;

    fn new() -> Self {
        InternTable { ids_by_key: HashMap::with_capacity(Self::INITIAL_CAPACITY) }
    }

    #[inline(always)]
    fn intern_value(&mut self, value: f64) -> u16 {
        let key = to_order_key(value);
        match self.ids_by_key.get(&key) {
            Some(&id) => id,
            None => self.insert_key(key),
        }
    }

    #[cold]
    fn insert_key(&mut self, key: u64) -> u16 {
        let id = self.ids_by_key.len() as u16;
        self.ids_by_key.insert(key, id);
        id
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::RngKey;

    #[test]
    fn interner_ranks_integers_followed_by_any_value() {
        let mut rng = RngKey(0).to_rng();
        let ranges = [(0, 1), (3, 2), (-40, 300), (-32768, 4000), (28768, 4000), (32000, 2000)];
        let last_values =
            [1.0, -0.0, 0.5, 1e-300, 65536.0, -32769.0, 1e300, f64::NAN, f64::INFINITY];
        for last_value in last_values {
            for (start, len) in ranges {
                let integers = (0..1500).map(|_| f64::from(start) + rng.next_below(len) as f64);
                let values = Vec::from_iter(integers.chain([last_value]));
                let mut interner = Interner::new(0).unwrap();
                assert!(values.chunks(500).all(|chunk| interner.try_extend(chunk)));
                let (ranks, keys) = interner.into_ranks().unwrap();
                let mut expected_keys = Vec::from_iter(values.iter().copied().map(to_order_key));
                for (row, &expected_key) in (0..).zip(&expected_keys) {
                    assert_eq!(keys[ranks.get(row) as usize], expected_key);
                }
                expected_keys.sort_unstable();
                expected_keys.dedup();
                assert_eq!(keys, expected_keys);
            }
        }
    }

    #[test]
    fn interner_accepts_all_i16_values_and_rejects_one_more() {
        let mut interner = Interner::new(0).unwrap();
        let integers = Vec::from_iter((0..=u16::MAX).map(decode_integer_id));
        assert!(interner.try_extend(&integers));
        assert!(!interner.try_extend(&[0.5]));
    }
}
