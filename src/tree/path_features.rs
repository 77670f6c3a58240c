//! The number of distinct features on the paths of a tree.

use super::Tree;
use crate::error::Result;
use crate::memory::{try_reserve, try_resize};

/// A step of a depth-first traversal.
enum TraversalStep {
    EnterNode(usize),
    LeaveFeature(usize),
}

impl Tree {
    /// The maximum number of distinct features on a path from the root to a leaf. It is cached.
    /// `split_counts` is scratch space that holds only zeros between successful calls.
    pub(crate) fn max_path_feature_count(&self, split_counts: &mut Vec<u32>) -> Result<usize> {
        if let Some(&count) = self.max_path_feature_count.get() {
            return Ok(count as usize);
        }
        try_resize(split_counts, self.header.feature_count, 0)?;
        let mut steps = vec![TraversalStep::EnterNode(0)];
        let mut count = 0;
        let mut max_count = 0;
        while let Some(step) = steps.pop() {
            match step {
                TraversalStep::EnterNode(node) => {
                    let Some(left_child) = self.left_child(node) else { continue };
                    let feature = self.split_feature(node);
                    count += u32::from(split_counts[feature] == 0);
                    split_counts[feature] += 1;
                    max_count = max_count.max(count);
                    try_reserve(&mut steps, 3)?;
                    steps.push(TraversalStep::LeaveFeature(feature));
                    steps.push(TraversalStep::EnterNode(left_child + 1));
                    steps.push(TraversalStep::EnterNode(left_child));
                }
                TraversalStep::LeaveFeature(feature) => {
                    split_counts[feature] -= 1;
                    count -= u32::from(split_counts[feature] == 0);
                }
            }
        }
        Ok(*self.max_path_feature_count.get_or_init(|| max_count) as usize)
    }
}
