//! Weighted sampling with replacement, by inversion with a guide table.

use super::binomial::draw_multinomial;
use super::draw_context::{DrawContext, DrawMethod};
use crate::error::Result;
use crate::memory::try_with_capacity;
use crate::rng::Rng;

/// Items to draw from with replacement, uniformly or in proportion to their weights.
pub(super) struct WeightedSampler {
    /// The items with a positive weight.
    pub items: Vec<u32>,
    /// The cumulative distribution function at each item. Empty if the weights are equal.
    cumulative_weights: Vec<f64>,
    /// For each of `items.len()` equal intervals of `[0, 1)`, the first item that overlaps it.
    guide_table: Vec<u32>,
}

impl WeightedSampler {
    pub fn new(mut items: Vec<u32>, weights: Option<&[f64]>) -> Result<WeightedSampler> {
        let mut cumulative_weights = Vec::new();
        let mut guide_table = Vec::new();
        if let Some(weights) = weights {
            let get_weight = |item: &u32| weights[*item as usize];
            items.retain(|item| get_weight(item) > 0.0);
            if items.iter().any(|item| get_weight(item) != get_weight(&items[0])) {
                cumulative_weights = try_with_capacity(items.len())?;
                guide_table = try_with_capacity(items.len() + 1)?;
                let total_weight = items.iter().map(get_weight).sum::<f64>();
                let mut weight_sum = 0.0;
                for (item, index) in items.iter().zip(0..) {
                    weight_sum += get_weight(item);
                    let fraction = weight_sum / total_weight;
                    cumulative_weights.push(fraction);
                    guide_table.resize((fraction * items.len() as f64) as usize + 1, index);
                }
            }
        }
        Ok(WeightedSampler { items, cumulative_weights, guide_table })
    }

    /// Adds `draw_count` draws to `counts`.
    pub fn add_draws(
        &self,
        draw_count: usize,
        context: &mut DrawContext,
        counts: &mut [u32],
    ) -> Result<()> {
        let item_count = self.items.len();
        let is_uniform = self.cumulative_weights.is_empty();
        match context.method {
            DrawMethod::PerDraw if is_uniform && item_count > 0 && item_count == counts.len() => {
                context.draw_individually(draw_count, counts, |rng| rng.next_below(item_count))
            }
            _ if is_uniform => context.draw_uniform(&self.items, draw_count, counts),
            DrawMethod::PerDraw => {
                context.draw_individually(draw_count, counts, |rng| self.draw_item(rng) as usize)
            }
            DrawMethod::Binomial => {
                let cumulative =
                    self.items.iter().copied().zip(self.cumulative_weights.iter().copied());
                draw_multinomial(&mut context.rng, cumulative, 1.0, draw_count, counts, context.job)
            }
        }
    }

    #[inline]
    fn draw_item(&self, rng: &mut Rng) -> u32 {
        let quantile = rng.next_f64();
        let mut index = self.guide_table[(quantile * self.items.len() as f64) as usize] as usize;
        index += usize::from(self.cumulative_weights[index] <= quantile);
        while self.cumulative_weights[index] <= quantile {
            index += 1;
        }
        self.items[index]
    }
}
