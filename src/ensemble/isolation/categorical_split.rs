//! Random splits of a categorical feature, which isolate rare categories first.
//!
//! The threshold applies to the categories' row counts in the node. A category without rows in the
//! node is rarer than any other, and missing values count as one category.

use crate::error::Result;
use crate::memory::{try_collect, try_from_iter};
use crate::rng::Rng;
use crate::tree::{Split, SplitRule};

/// The code of a missing value. It sorts after every category.
const MISSING_CODE: u32 = u32::MAX;
/// A split that lists the categories that its node lacks has a size proportional to the category
/// count. With more categories than this, they follow the missing values instead.
const MAX_LISTED_CATEGORIES: u32 = 1024;

#[derive(Clone, Copy)]
struct CategoryCount {
    code: u32,
    row_count: usize,
}

/// The splits that one draw of a categorical feature produces.
pub(super) struct CategoricalSplits {
    /// Sends all rows of the node left, and the categories that it lacks to an empty right child.
    pub absent_split: Option<Split>,
    /// Divides the rows.
    pub split: Split,
    /// The codes that `split` sends left, in ascending order.
    left_codes: Vec<u32>,
}

fn to_code(value: f64) -> u32 {
    if value.is_nan() { MISSING_CODE } else { value as u32 }
}

impl CategoricalSplits {
    /// Draws the splits for a node that has `values` in `feature`. Returns `None` if all values are
    /// equal, or if all differ, as in an identifier column. The same then holds for all descendants.
    pub fn draw_splits(
        feature: usize,
        category_count: u32,
        values: &[f64],
        rng: &mut Rng,
    ) -> Result<Option<Self>> {
        let counts = count_categories(values)?;
        let max_count = counts.iter().map(|category| category.row_count).max().unwrap_or(0);
        if counts.len() < 2 || max_count < 2 {
            return Ok(None);
        }
        let min_frequent_count = 2 + rng.next_below(max_count - 1);
        let frequent = counts.iter().filter(|category| category.row_count >= min_frequent_count);
        let mut left_codes = try_from_iter(frequent.map(|category| category.code))?;
        let create_split = |left_codes: &[u32]| -> Result<Split> {
            let missing_right = left_codes.last() != Some(&MISSING_CODE);
            let is_right = |code: &u32| left_codes.binary_search(code).is_err();
            let non_default_categories = if missing_right {
                try_collect(left_codes.iter().copied())?
            } else if category_count <= MAX_LISTED_CATEGORIES {
                (0..category_count).filter(is_right).collect()
            } else {
                try_from_iter(counts.iter().map(|category| category.code).filter(is_right))?
            };
            let rule =
                SplitRule::Categories { non_default_categories, default_categories: Vec::new() };
            Ok(Split { feature, rule, missing_right })
        };
        let mut absent_split = None;
        if left_codes.len() == counts.len() {
            // The threshold divides no rows, so a random subset of the categories does.
            absent_split = Some(create_split(&left_codes)?).filter(has_listed_categories);
            left_codes = draw_proper_subset(&left_codes, rng)?;
        }
        let split = create_split(&left_codes)?;
        Ok(Some(CategoricalSplits { absent_split, split, left_codes }))
    }

    /// Whether `split` sends a value of the node left.
    pub fn goes_left(&self, value: f64) -> bool {
        self.left_codes.binary_search(&to_code(value)).is_ok()
    }
}

/// Returns the distinct codes of `values` in ascending order, each with its number of rows.
fn count_categories(values: &[f64]) -> Result<Vec<CategoryCount>> {
    let mut codes = try_collect(values.iter().copied().map(to_code))?;
    codes.sort_unstable();
    let runs = codes.chunk_by(u32::eq);
    try_from_iter(runs.map(|run| CategoryCount { code: run[0], row_count: run.len() }))
}

fn has_listed_categories(split: &Split) -> bool {
    matches!(&split.rule, SplitRule::Categories { non_default_categories, .. } if !non_default_categories.is_empty())
}

/// Returns a uniformly random subset of two or more `codes` that is neither empty nor complete.
fn draw_proper_subset(codes: &[u32], rng: &mut Rng) -> Result<Vec<u32>> {
    loop {
        let subset = try_from_iter(codes.iter().copied().filter(|_| rng.next_below(2) == 0))?;
        if (1..codes.len()).contains(&subset.len()) {
            return Ok(subset);
        }
    }
}
