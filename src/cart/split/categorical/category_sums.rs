//! Sums a node's channels by category, and derives the means of one-dimensional targets.

use crate::cart::node_stats::{CLASS_BITS, ChannelLayout, NodeStats};
use crate::cart::rank_view::RankView;

/// The rows of a large node are distributed round-robin over this many tables. With one table, the
/// additions to a frequent category would form a dependency chain.
const TABLE_COPY_COUNT: usize = 4;

/// A bit field in the sums of the channel at `channel_index` in [`NodeStats::channels`].
#[derive(Clone, Copy, Default)]
struct ChannelField {
    channel_index: usize,
    shift: u32,
    mask: i64,
}

/// The fields that define a mean: `sum / weight`, or `sum / (weight + sum)` for two classes.
#[derive(Clone, Copy)]
pub(super) struct MeanLayout {
    weight: ChannelField,
    sum: ChannelField,
    is_classification: bool,
}

impl MeanLayout {
    /// Returns `None` for several outputs, or more than two classes.
    #[inline(always)]
    pub fn from_stats(stats: &NodeStats) -> Option<MeanLayout> {
        let create_full_field = |index| ChannelField { channel_index: index, shift: 0, mask: -1 };
        let [weight, sum] = match stats.layout {
            _ if stats.output_count > 1 || stats.criterion_channels().len() > 2 => return None,
            ChannelLayout::Packed(bits) => [
                ChannelField { mask: (1 << bits) - 1, ..create_full_field(0) },
                ChannelField { shift: bits, ..create_full_field(0) },
            ],
            ChannelLayout::Classes if stats.class_shift > 0 => {
                let mut fields = [ChannelField::default(); 8];
                let mut field_count = 0;
                stats.for_each_class(&stats.totals, |class, weight| {
                    let index = usize::from(class / 4 != stats.channels[0]);
                    fields[field_count] = ChannelField {
                        channel_index: index,
                        shift: class % 4 * CLASS_BITS,
                        mask: (1 << CLASS_BITS) - 1,
                    };
                    field_count += usize::from(weight > 0);
                });
                (field_count == 2).then_some([fields[0], fields[1]])?
            }
            ChannelLayout::Classes | ChannelLayout::Unpacked => {
                [create_full_field(0), create_full_field(1)]
            }
        };
        Some(MeanLayout { weight, sum, is_classification: stats.layout == ChannelLayout::Classes })
    }

    /// The denominator and the numerator of the mean of one row, which adds `term` to the channel
    /// at `channel_index`.
    #[inline(always)]
    pub fn compute_row_fraction(self, channel_index: usize, term: i64) -> [i64; 2] {
        let read_field = |field: ChannelField| {
            if field.channel_index == channel_index { term >> field.shift & field.mask } else { 0 }
        };
        let sum = read_field(self.sum);
        [read_field(self.weight) + i64::from(self.is_classification) * sum, sum]
    }

    /// Computes the mean of each category from `sums`, which is in channel-major order.
    #[inline(always)]
    pub fn compute_means(self, sums: &[i64], category_count: usize) -> impl Iterator<Item = f64> {
        let read_field = move |ChannelField { channel_index: index, shift, mask }| {
            sums[index * category_count..][..category_count]
                .iter()
                .map(move |sum| sum >> shift & mask)
        };
        let pairs = read_field(self.weight).zip(read_field(self.sum));
        pairs.map(move |(weight, sum)| {
            sum as f64 / (weight + i64::from(self.is_classification) * sum) as f64
        })
    }
}

#[derive(Default)]
pub(super) struct CategorySums {
    /// Indexed by channel, copy and rank. All zero between uses.
    table: Vec<i64>,
    by_category: Vec<i64>,
}

impl CategorySums {
    /// The last computed sums, indexed by channel and by position in `present_ranks`.
    pub fn by_category(&self) -> &[i64] {
        &self.by_category
    }

    /// Sums each channel by category. Also fills `present_ranks`, unless `has_present_ranks`.
    #[inline(always)]
    pub fn accumulate_rows(
        &mut self,
        stats: &NodeStats,
        ranks: RankView,
        rank_count: usize,
        present_ranks: &mut Vec<u32>,
        has_present_ranks: bool,
    ) {
        let copy_count =
            if ranks.len >= 4 * TABLE_COPY_COUNT * rank_count { TABLE_COPY_COUNT } else { 1 };
        let stride = copy_count * rank_count;
        if self.table.len() < stats.channels.len() * stride {
            self.table.resize(stats.channels.len() * stride, 0);
        }
        let mut start = 0;
        stats.for_each_run(
            #[inline(always)]
            |_, rows, terms| {
                let table = &mut self.table[start..][..stride];
                start += stride;
                let words = &ranks.words[rows.clone()];
                let terms = &terms[rows];
                let extract_rank = |word: u32| (word >> ranks.shift & ranks.mask) as usize;
                let mut processed_count = 0;
                if copy_count > 1 {
                    let mut copies = table.chunks_exact_mut(rank_count);
                    let copies: [_; TABLE_COPY_COUNT] = std::array::from_fn(|_| {
                        copies.next().expect("the table has TABLE_COPY_COUNT copies")
                    });
                    let chunks = words
                        .as_chunks::<TABLE_COPY_COUNT>()
                        .0
                        .iter()
                        .zip(terms.as_chunks::<TABLE_COPY_COUNT>().0);
                    for (words, terms) in chunks {
                        for copy in 0..TABLE_COPY_COUNT {
                            copies[copy][extract_rank(words[copy])] += terms[copy];
                        }
                    }
                    processed_count = words.len() - words.len() % TABLE_COPY_COUNT;
                    let (first_copy, other_copies) = table.split_at_mut(rank_count);
                    for copy in other_copies.chunks_exact_mut(rank_count) {
                        for (sum, partial_sum) in first_copy.iter_mut().zip(copy) {
                            *sum += std::mem::take(partial_sum);
                        }
                    }
                }
                for (&word, term) in words[processed_count..].iter().zip(&terms[processed_count..])
                {
                    table[extract_rank(word)] += term;
                }
            },
        );
        if !has_present_ranks {
            // A present category has a nonzero sum in at least one channel.
            let table = &self.table[..stats.criterion_channels().len() * stride];
            present_ranks.resize(rank_count, 0);
            let mut present_count = 0;
            for rank in 0..rank_count {
                let sums = table[rank..].iter().step_by(stride);
                present_ranks[present_count] = rank as u32;
                present_count += usize::from(sums.fold(0, |bits, sum| bits | sum) != 0);
            }
            present_ranks.truncate(present_count);
        }
        self.by_category.clear();
        for index in 0..stats.channels.len() {
            let table = &mut self.table[index * stride..];
            self.by_category.extend(
                present_ranks.iter().map(|&rank| std::mem::take(&mut table[rank as usize])),
            );
        }
    }
}
