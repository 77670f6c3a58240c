//! Deterministic, splittable random number streams.
//!
//! An [`RngKey`] identifies a stream. Keys form a hierarchy: a seed has one key per tree, a tree
//! has one per [`StreamId`], and a node has one per child. So draws are independent of the thread
//! count and of the order in which nodes are built.

use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng as _, SeedableRng};

/// The identifier of a random stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RngKey(pub u64);

impl RngKey {
    /// Derives the key of the `index`-th child.
    #[inline]
    pub fn child(self, index: u64) -> RngKey {
        // Odd and unlike the generator's increment, so child keys differ from the stream.
        const CHILD_MULTIPLIER: u64 = 0xd134_2543_de82_ef95;
        let child_seed = self.0 ^ index.wrapping_add(1).wrapping_mul(CHILD_MULTIPLIER);
        RngKey(RngKey(child_seed).to_rng().next_u64())
    }

    /// Returns a generator at the start of the stream.
    #[inline]
    pub fn to_rng(self) -> Rng {
        Rng(SplitMix64::seed_from_u64(self.0))
    }
}

/// The index of each of a tree's random streams. Changing a value changes every model.
#[derive(Clone, Copy)]
pub(crate) enum StreamId {
    Sample = 0,
    Splits = 1,
    Oversample = 16,
    FeatureSubset = 32,
}

impl RngKey {
    pub(crate) fn stream_key(self, stream_id: StreamId) -> RngKey {
        self.child(stream_id as u64)
    }
}

/// A random stream. SplitMix64 is seeded in one step, which matters with a stream per node.
#[derive(Clone)]
pub struct Rng(SplitMix64);

impl Rng {
    /// Returns 64 random bits.
    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// Returns an integer in `0..bound`. The bias is below `bound / 2^64`.
    #[inline]
    pub fn next_below(&mut self, bound: usize) -> usize {
        ((u128::from(self.next_u64()) * bound as u128) >> 64) as usize
    }

    /// Returns a uniform float in `[0, 1)`.
    #[inline]
    pub fn next_f64(&mut self) -> f64 {
        (self.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Permutes `items` with the Fisher-Yates shuffle.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for index in (1..items.len()).rev() {
            items.swap(index, self.next_below(index + 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rng_matches_splitmix64_reference() {
        // The first output of the reference implementation for seed 0.
        assert_eq!(RngKey(0).to_rng().next_u64(), 0xe220_a839_7b1d_cdaf);
    }
}
