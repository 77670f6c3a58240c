//! Accumulates draws with replacement into per-item counts.

use super::binomial::draw_multinomial;
use crate::error::Result;
use crate::memory::try_with_capacity;
use crate::parallel::Job;
use crate::rng::Rng;

/// The number of single draws between two cancellation checks.
const DRAWS_PER_CHECK: usize = 1 << 16;

/// How draws with replacement become counts. Both methods give the same distribution, but
/// different counts for one key.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum DrawMethod {
    /// One random index per draw, in time proportional to the number of draws.
    #[default]
    PerDraw,
    /// One binomial variate per item, in time proportional to the number of items.
    Binomial,
}

/// Whether each of `items` equals its index.
fn is_identity(items: &[u32]) -> bool {
    items.iter().zip(0..).fold(0, |differences, (item, index)| differences | item ^ index) == 0
}

/// The state of one tree's draws.
pub(super) struct DrawContext<'a> {
    pub rng: Rng,
    pub method: DrawMethod,
    pub job: &'a Job,
}

impl DrawContext<'_> {
    /// Adds `draw_count` results of `draw_index` to `counts`.
    #[inline]
    pub fn draw_individually(
        &mut self,
        draw_count: usize,
        counts: &mut [u32],
        draw_index: impl Fn(&mut Rng) -> usize,
    ) -> Result<()> {
        // A local copy stays in a register.
        let mut rng = self.rng.clone();
        for start in (0..draw_count).step_by(DRAWS_PER_CHECK) {
            self.job.check_cancelled()?;
            let batch_size = DRAWS_PER_CHECK.min(draw_count - start);
            (0..batch_size).for_each(|_| counts[draw_index(&mut rng)] += 1);
        }
        self.rng = rng;
        Ok(())
    }

    /// Adds `draw_count` draws from `items`, which are equally likely, to `counts`.
    pub fn draw_uniform(
        &mut self,
        items: &[u32],
        draw_count: usize,
        counts: &mut [u32],
    ) -> Result<()> {
        match self.method {
            _ if items.is_empty() => Ok(()),
            // The lookup of each draw would miss the cache.
            DrawMethod::PerDraw if is_identity(items) => {
                self.draw_individually(draw_count, counts, |rng| rng.next_below(items.len()))
            }
            DrawMethod::PerDraw => self.draw_individually(draw_count, counts, |rng| {
                items[rng.next_below(items.len())] as usize
            }),
            DrawMethod::Binomial => {
                let cumulative = items.iter().zip(1u64..).map(|(&item, sum)| (item, sum as f64));
                draw_multinomial(
                    &mut self.rng,
                    cumulative,
                    items.len() as f64,
                    draw_count,
                    counts,
                    self.job,
                )
            }
        }
    }

    /// Adds `draw_count` draws from `rows` to `counts`, with probabilities proportional to
    /// the corresponding `multiplicities`.
    pub fn draw_repeated(
        &mut self,
        rows: &[u32],
        multiplicities: &[u32],
        draw_count: usize,
        counts: &mut [u32],
    ) -> Result<()> {
        let total: usize = multiplicities.iter().map(|&count| count as usize).sum();
        let entries = rows.iter().zip(multiplicities);
        if self.method == DrawMethod::Binomial {
            let cumulative = entries.scan(0, |sum, (&row, &count)| {
                *sum += count as usize;
                Some((row, *sum as f64))
            });
            return draw_multinomial(
                &mut self.rng,
                cumulative,
                total as f64,
                draw_count,
                counts,
                self.job,
            );
        }
        let mut repeated_rows = try_with_capacity(total)?;
        for (&row, &count) in entries {
            repeated_rows.extend(std::iter::repeat_n(row, count as usize));
        }
        self.draw_uniform(&repeated_rows, draw_count, counts)
    }
}
