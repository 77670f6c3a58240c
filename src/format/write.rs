//! Encodes a model.

use super::constants::{
    FIRST_SPLIT_TAG, FLAG_SPLITS_MISSING_FRACTIONALLY, FLAG_STORES_INTERNAL_NODES, FORMAT_VERSION,
    LEAF_TAG, RULE_CATEGORIES, RULE_KIND_COUNT, RULE_THRESHOLD_F32, RULE_THRESHOLD_F64,
    SHORT_LEAF_TAG,
};
use crate::bytes::{ByteWriter, MAX_VARINT_BYTES};
use crate::error::Result;
use crate::memory::{try_reserve, try_with_capacity};
use crate::model::{Aggregation, Model};
use crate::parallel::Job;
use crate::tree::{Criterion, LeafValue, NodeRecord, Outputs, Split, SplitRule, Tree, TreeHeader};

/// Encodes `model`. Equal models give equal bytes.
pub fn to_bytes(model: &Model, job: &Job) -> Result<Vec<u8>> {
    let encoded_trees = job.map(model.trees(), |tree| encode_tree(tree))?;
    let baseline = match model.aggregation() {
        Aggregation::Mean => &[][..],
        Aggregation::Sum(baseline) => baseline,
    };
    let max_tree_bytes: usize =
        encoded_trees.iter().map(|encoded_tree| MAX_VARINT_BYTES + encoded_tree.len()).sum();
    let mut buffer =
        try_with_capacity(3 * MAX_VARINT_BYTES + size_of_val(baseline) + max_tree_bytes)?;
    buffer.write_varint(FORMAT_VERSION);
    buffer.write_varint(baseline.len() as u64);
    baseline.iter().for_each(|&score| buffer.write_f64(score));
    buffer.write_varint(encoded_trees.len() as u64);
    for encoded_tree in encoded_trees {
        buffer.write_varint(encoded_tree.len() as u64);
        buffer.extend(encoded_tree);
    }
    Ok(buffer)
}

fn encode_tree(tree: &Tree) -> Result<Vec<u8>> {
    let mut buffer = try_with_capacity(8 * tree.node_count())?;
    write_header(&mut buffer, tree.header());
    for node in tree.preorder() {
        let is_leaf = tree.left_child(node.index).is_none();
        if let Some(split) = tree.split(node.index) {
            try_reserve(&mut buffer, count_max_split_bytes(&split))?;
            write_split(&mut buffer, &split, tree.header().splits_missing_fractionally);
        }
        if let Some((record, value)) = node.stored {
            try_reserve(&mut buffer, count_max_stored_bytes(value))?;
            let is_short = is_leaf && has_short_encoding(value);
            if is_leaf {
                buffer.write_varint(if is_short { SHORT_LEAF_TAG } else { LEAF_TAG });
            }
            record.write(&mut buffer);
            write_value(&mut buffer, value, is_short);
        }
    }
    Ok(buffer)
}

/// An upper bound on the encoded size of a split.
#[inline(always)]
fn count_max_split_bytes(split: &Split) -> usize {
    let category_count = match &split.rule {
        SplitRule::Categories { non_default_categories, default_categories } => {
            non_default_categories.len() + default_categories.len()
        }
        _ => 0,
    };
    // The tag, and the lengths of two category sets. A threshold replaces the sets.
    (3 + category_count) * MAX_VARINT_BYTES
}

/// An upper bound on the encoded size of a leaf's tag, a record and `value`.
#[inline(always)]
fn count_max_stored_bytes(value: LeafValue) -> usize {
    let value_len = match value {
        LeafValue::Regression(values) => values.len(),
        LeafValue::Probabilities(probabilities) => probabilities.len(),
        LeafValue::Class(_) => 1,
    };
    NodeRecord::MAX_BYTES + (2 + value_len) * MAX_VARINT_BYTES + value_len * size_of::<f64>()
}

fn write_header(buffer: &mut Vec<u8>, header: &TreeHeader) {
    buffer.extend(header.key.0.to_le_bytes());
    buffer.write_varint(header.feature_count as u64);
    let criterion_code =
        Criterion::ALL.iter().take_while(|&&criterion| criterion != header.criterion).count();
    buffer.write_varint(criterion_code as u64);
    let mut flags = 0;
    if header.splits_missing_fractionally {
        flags |= FLAG_SPLITS_MISSING_FRACTIONALLY;
    }
    if header.stores_internal_nodes {
        flags |= FLAG_STORES_INTERNAL_NODES;
    }
    buffer.write_varint(flags as u64);
    buffer.write_f64(header.weight_unit);
    buffer.write_f64(header.target_unit);
    buffer.write_varint(header.outputs.output_count() as u64);
    if let Outputs::Classification(class_counts) = &header.outputs {
        class_counts.iter().for_each(|&class_count| buffer.write_varint(class_count as u64));
    }
}

#[inline(always)]
fn write_split(buffer: &mut Vec<u8>, split: &Split, stores_default_categories: bool) {
    let compute_tag = |rule_kind| {
        FIRST_SPLIT_TAG
            + (split.feature as u64 * RULE_KIND_COUNT + rule_kind) * 2
            + u64::from(split.missing_right)
    };
    match &split.rule {
        SplitRule::ThresholdF32(threshold) => {
            buffer.write_varint(compute_tag(RULE_THRESHOLD_F32));
            buffer.extend(threshold.to_le_bytes());
        }
        SplitRule::ThresholdF64(threshold) => {
            buffer.write_varint(compute_tag(RULE_THRESHOLD_F64));
            buffer.write_f64(*threshold);
        }
        SplitRule::Categories { non_default_categories, default_categories } => {
            buffer.write_varint(compute_tag(RULE_CATEGORIES));
            write_ascending(buffer, non_default_categories.iter().copied());
            if stores_default_categories {
                write_ascending(buffer, default_categories.iter().copied());
            }
        }
    }
}

/// Writes strictly ascending `indices` as their count, followed by their delta encoding.
fn write_ascending(buffer: &mut Vec<u8>, indices: impl ExactSizeIterator<Item = u32>) {
    buffer.write_varint(indices.len() as u64);
    let mut min_index = 0;
    for index in indices.map(u64::from) {
        buffer.write_varint(index - min_index);
        min_index = index + 1;
    }
}

fn has_short_encoding(value: LeafValue) -> bool {
    match value {
        LeafValue::Regression(values) => {
            values.iter().all(|&value| f64::from(value as f32) == value)
        }
        LeafValue::Class(_) => true,
        LeafValue::Probabilities(_) => false,
    }
}

#[inline(always)]
fn write_value(buffer: &mut Vec<u8>, value: LeafValue, is_short: bool) {
    match value {
        LeafValue::Regression(values) if is_short => {
            values.iter().for_each(|&value| buffer.extend((value as f32).to_le_bytes()));
        }
        LeafValue::Regression(values) => values.iter().for_each(|&value| buffer.write_f64(value)),
        LeafValue::Class(class) if is_short => buffer.write_varint(class.into()),
        LeafValue::Class(class) => write_probabilities(buffer, &[(class, 1.0)]),
        LeafValue::Probabilities(probabilities) => write_probabilities(buffer, probabilities),
    }
}

fn write_probabilities(buffer: &mut Vec<u8>, probabilities: &[(u32, f64)]) {
    write_ascending(buffer, probabilities.iter().map(|&(class, _)| class));
    probabilities.iter().for_each(|&(_, probability)| buffer.write_f64(probability));
}
