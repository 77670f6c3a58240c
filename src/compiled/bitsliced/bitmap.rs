//! A set of the rows of a tile.

use fearless_simd::prelude::*;
use fearless_simd::u32x8;

/// The number of rows in a tile: the bits of an AVX2 vector.
pub(crate) const TILE_ROWS: usize = 256;
pub(super) const WORD_COUNT: usize = TILE_ROWS / 32;

/// Row `i` is bit `i / WORD_COUNT` of word `i % WORD_COUNT`, so consecutive rows are vector lanes.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub(super) struct Bitmap(pub [u32; WORD_COUNT]);

impl Bitmap {
    pub const EMPTY: Bitmap = Bitmap([0; _]);
    pub const FULL: Bitmap = Bitmap([u32::MAX; _]);

    #[inline(always)]
    pub fn from_vector<S: Simd>(vector: u32x8<S>) -> Bitmap {
        Bitmap(vector.to_array())
    }

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> u32x8<S> {
        u32x8::load_array_ref(simd, &self.0)
    }
}

/// The position of a [`Bitmap`] in a slice. It is in bytes, which saves a shift per access.
#[derive(Clone, Copy, Default)]
pub(super) struct BitmapOffset(u32);

impl BitmapOffset {
    /// The number of bitmaps that an offset can address.
    pub const MAX_COUNT: usize = u32::MAX as usize / size_of::<Bitmap>();

    #[inline(always)]
    pub fn from_index(index: usize) -> BitmapOffset {
        BitmapOffset((index * size_of::<Bitmap>()) as u32)
    }

    #[inline(always)]
    pub fn to_index(self) -> usize {
        self.0 as usize / size_of::<Bitmap>()
    }

    /// Returns the pointer at this offset from `start`.
    #[inline(always)]
    pub fn resolve_pointer(self, start: *const Bitmap) -> *const Bitmap {
        start.wrapping_byte_add(self.0 as usize)
    }
}
