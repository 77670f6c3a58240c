//! Moves the lanes that a bit mask selects to the front of a vector.
//!
//! AVX2 has no such instruction. The portable operation converts the bits to a vector mask and
//! back, looks up a permutation, and then overwrites the unselected lanes. Partitioning spends most
//! of its instructions on those extra steps, so AVX2 uses the permutation directly.

use fearless_simd::prelude::*;

use super::compress_lanes;

/// The selection of one bit mask, which can be applied to several vectors.
#[derive(Clone, Copy)]
pub(crate) struct LaneCompression<S: Simd> {
    simd: S,
    mask: S::mask32s,
    /// The source of each lane, if [`LaneCompression::is_permutation`].
    permutation: [u32; 8],
}

/// For each 8-bit mask, the indices of its set bits followed by those of its clear bits.
#[repr(align(64))]
struct PermutationTable([[u32; 8]; 256]);

static PERMUTATIONS: PermutationTable = {
    let mut table = [[0; 8]; 256];
    let mut index = 0;
    while index < 256 * 8 {
        let bits = index as u32 / 8;
        let lane = index as u32 % 8;
        let selected_before = (bits & ((1 << lane) - 1)).count_ones();
        let is_selected = bits >> lane & 1 == 1;
        let destination =
            if is_selected { selected_before } else { bits.count_ones() + lane - selected_before };
        table[bits as usize][destination as usize] = lane;
        index += 1;
    }
    PermutationTable(table)
};

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn permute_lanes(avx2: Avx2, values: &[u32], permutation: &[u32]) -> [u32; 8] {
        use fearless_simd::u32x8;
        let values = u32x8::from_slice(avx2, values).into();
        let permutation = u32x8::from_slice(avx2, permutation).into();
        let permuted = std::arch::x86_64::_mm256_permutevar8x32_epi32(values, permutation);
        u32x8::simd_from(avx2, permuted).to_array()
    }
);

impl<S: Simd> LaneCompression<S> {
    /// Selects the lanes whose bit is set. Bits above the lane count are ignored.
    #[inline(always)]
    pub fn new(simd: S, bits: u32) -> Self {
        let mask = S::mask32s::from_bitmask(simd, bits.into());
        LaneCompression { simd, mask, permutation: PERMUTATIONS.0[usize::from(bits as u8)] }
    }

    /// Whether [`LaneCompression::apply`] also keeps the unselected lanes, in their order.
    #[inline(always)]
    pub fn is_permutation(simd: S) -> bool {
        cfg_select! {
            target_arch = "x86_64" => matches!(simd.level(), fearless_simd::Level::Avx2(_)),
            _ => false,
        }
    }

    /// Moves the selected lanes to the front. The others hold some value of `values`.
    #[inline(always)]
    pub fn apply(&self, values: S::u32s) -> S::u32s {
        #[cfg(target_arch = "x86_64")]
        if let fearless_simd::Level::Avx2(avx2) = self.simd.level() {
            let permuted = permute_lanes(avx2, values.as_slice(), &self.permutation);
            return S::u32s::from_slice(self.simd, &permuted);
        }
        compress_lanes::<S>(values, self.mask)
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::simd::detect_simd_levels;

    fn assert_matches_filter<S: Simd>(simd: S, bits: u32) {
        let values = S::u32s::from_fn(simd, |lane| lane as u32);
        let (mut expected, unselected): (Vec<u32>, Vec<u32>) =
            values.as_slice().iter().partition(|&&lane| bits >> lane & 1 == 1);
        if LaneCompression::is_permutation(simd) {
            expected.extend(unselected);
        }
        let actual = LaneCompression::new(simd, bits).apply(values);
        assert_eq!(actual.as_slice()[..expected.len()], expected);
    }

    #[test]
    fn lane_compression_matches_filter() {
        for (_, simd_level) in detect_simd_levels() {
            for bits in (0..256u32).map(|index| index.wrapping_mul(0x9e37_79b1)) {
                dispatch!(simd_level, simd => assert_matches_filter(simd, bits));
            }
        }
    }
}
