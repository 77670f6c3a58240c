//! The stable scatter pass of the radix and counting sorts.

/// Copies `source` to `destination`, stably sorted by `get_digit`.
///
/// `digit_counts` must hold the number of items with each digit, and is overwritten.
#[inline(always)]
pub(crate) fn scatter_by_digit<T: Copy>(
    source: &[T],
    destination: &mut [T],
    digit_counts: &mut [u32],
    get_digit: impl Fn(T) -> usize,
) {
    let offsets = digit_counts;
    let mut total = 0;
    for offset in offsets.iter_mut() {
        let count = std::mem::replace(offset, total);
        total += count;
    }
    for &item in source {
        let offset = &mut offsets[get_digit(item)];
        destination[*offset as usize] = item;
        *offset += 1;
    }
}
