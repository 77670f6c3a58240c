//! Decodes a model from untrusted bytes.

use std::sync::Arc;

use super::constants::{
    ALL_FLAGS, FIRST_SPLIT_TAG, FLAG_SPLITS_MISSING_FRACTIONALLY, FLAG_STORES_INTERNAL_NODES,
    FORMAT_VERSION, RULE_KIND_COUNT, RULE_THRESHOLD_F32, RULE_THRESHOLD_F64, SHORT_LEAF_TAG,
};
use crate::bytes::ByteReader;
use crate::data::{MAX_CLASSES, MAX_FEATURES};
use crate::error::{Error, Result, ensure};
use crate::memory::try_push;
use crate::model::{Aggregation, Model};
use crate::parallel::Job;
use crate::rng::RngKey;
use crate::tree::{
    Criterion, LeafValue, NodeRecord, Outputs, Split, SplitRule, Tree, TreeHeader, TreeWriter,
};

/// Every node takes at least one byte, so this keeps node and category set indices within `u32`.
const MAX_TREE_BYTES: usize = (1 << 31) - 1;

fn require_valid(is_valid: bool, message: &'static str) -> Result<()> {
    if is_valid { Ok(()) } else { Err(Error::Corrupt(message)) }
}

fn require_finite(value: f64) -> Result<f64> {
    require_valid(value.is_finite(), "a value is not finite").map(|()| value)
}

/// Decodes the output of [`crate::format::to_bytes`].
pub fn from_bytes(bytes: &[u8], job: &Job) -> Result<Model> {
    let mut reader = ByteReader(bytes);
    let version = reader.read_varint()?;
    ensure!(
        version <= FORMAT_VERSION,
        "the model has format version {version}, which needs a newer rustforest"
    );
    require_valid(version > 0, "the format version is 0")?;
    let baseline = (0..reader.read_length()?)
        .map(|_| require_finite(reader.read_f64()?))
        .collect::<Result<Vec<_>>>()?;
    let mut encoded_trees = Vec::new();
    for _ in 0..reader.read_length()? {
        let byte_count = reader.read_length()?;
        let tree_bytes = reader.0.split_off(..byte_count).filter(|bytes| !bytes.is_empty());
        try_push(&mut encoded_trees, tree_bytes.ok_or(Error::Corrupt("a tree is truncated"))?)?;
    }
    require_valid(reader.0.is_empty(), "there are trailing bytes after the last tree")?;
    let trees = job.map_with(encoded_trees, TreeDecoder::default, |decoder, tree_bytes| {
        decoder.decode_tree(ByteReader(tree_bytes)).map(Arc::new)
    })?;
    let aggregation =
        if baseline.is_empty() { Aggregation::Mean } else { Aggregation::Sum(baseline) };
    Model::new(trees, aggregation)
        .map_err(|_| Error::Corrupt("the tree count, feature counts or outputs are inconsistent"))
}

/// The type and length of a tree's node values.
#[derive(Clone, Copy)]
struct ValueLayout {
    is_classification: bool,
    prediction_len: usize,
}

/// Buffers that are reused for each tree that a thread decodes.
#[derive(Default)]
struct TreeDecoder {
    writer: Option<TreeWriter>,
    regression_values: Vec<f64>,
    probabilities: Vec<(u32, f64)>,
}

impl TreeDecoder {
    fn decode_tree(&mut self, mut reader: ByteReader) -> Result<Tree> {
        require_valid(reader.0.len() <= MAX_TREE_BYTES, "a tree has 2^31 or more bytes")?;
        let header = read_header(&mut reader)?;
        let mut writer = self.writer.take().unwrap_or_else(|| TreeWriter::new(header.clone()));
        writer.reset(header.clone());
        let layout = ValueLayout {
            is_classification: header.criterion.is_classification(),
            prediction_len: header.outputs.prediction_len(),
        };
        while !writer.is_complete() {
            let tag = reader.read_varint()?;
            if tag < FIRST_SPLIT_TAG {
                let record = NodeRecord::read(&mut reader)?;
                let value = self.read_value(&mut reader, layout, tag == SHORT_LEAF_TAG)?;
                writer.write_leaf(record, value);
                continue;
            }
            let split = read_split(&mut reader, tag - FIRST_SPLIT_TAG, &header)?;
            let internal_node = if header.stores_internal_nodes {
                let record = NodeRecord::read(&mut reader)?;
                Some((record, self.read_value(&mut reader, layout, false)?))
            } else {
                None
            };
            writer.write_split(&split, internal_node);
        }
        let tree = self.writer.insert(writer).try_finish()?;
        require_valid(reader.0.is_empty(), "there are trailing bytes after a tree's last node")?;
        Ok(tree)
    }

    #[inline]
    fn read_value(
        &mut self,
        reader: &mut ByteReader,
        layout: ValueLayout,
        is_short: bool,
    ) -> Result<LeafValue<'_>> {
        if !layout.is_classification {
            self.regression_values.clear();
            for _ in 0..layout.prediction_len {
                let value = if is_short {
                    f32::from_le_bytes(reader.read_array()?).into()
                } else {
                    reader.read_f64()?
                };
                self.regression_values.push(require_finite(value)?);
            }
            return Ok(LeafValue::Regression(&self.regression_values));
        }
        if is_short {
            let max_class = layout.prediction_len - 1;
            let class = reader.read_bounded(max_class, "a class index is out of range")?;
            return Ok(LeafValue::Class(class as u32));
        }
        self.probabilities.clear();
        let class_count = layout.prediction_len as u64;
        read_ascending(reader, class_count, |class| self.probabilities.push((class, 0.0)))?;
        for (_, probability) in &mut self.probabilities {
            *probability = require_finite(reader.read_f64()?)?;
        }
        Ok(LeafValue::Probabilities(&self.probabilities))
    }
}

fn read_header(reader: &mut ByteReader) -> Result<TreeHeader> {
    const TOO_MANY_CLASSES: &str = "a tree's class count exceeds the maximum";
    let key = RngKey(u64::from_le_bytes(reader.read_array()?));
    let feature_count =
        reader.read_bounded(MAX_FEATURES, "a tree's feature count exceeds the maximum")?;
    let criterion_code =
        reader.read_bounded(Criterion::ALL.len() - 1, "a criterion code is unknown")?;
    let criterion = Criterion::ALL[criterion_code];
    let flags = reader.read_bounded(ALL_FLAGS, "a tree header has an unknown flag")?;
    let weight_unit = require_finite(reader.read_f64()?)?;
    let target_unit = require_finite(reader.read_f64()?)?;
    let output_count = reader.read_length()?;
    let outputs = if criterion.is_classification() {
        let class_counts = (0..output_count)
            .map(|_| reader.read_bounded(MAX_CLASSES, TOO_MANY_CLASSES))
            .collect::<Result<Vec<_>>>()?;
        require_valid(!class_counts.contains(&0), "an output's class count is 0")?;
        require_valid(class_counts.iter().sum::<usize>() <= MAX_CLASSES, TOO_MANY_CLASSES)?;
        Outputs::Classification(class_counts)
    } else {
        Outputs::Regression(output_count)
    };
    require_valid(feature_count > 0, "a tree's feature count is 0")?;
    require_valid(output_count > 0, "a tree's output count is 0")?;
    require_valid(weight_unit > 0.0, "a tree's weight unit is not positive")?;
    require_valid(target_unit > 0.0, "a tree's target unit is not positive")?;
    Ok(TreeHeader {
        key,
        feature_count,
        outputs,
        criterion,
        splits_missing_fractionally: flags & FLAG_SPLITS_MISSING_FRACTIONALLY != 0,
        stores_internal_nodes: flags & FLAG_STORES_INTERNAL_NODES != 0,
        weight_unit,
        target_unit,
    })
}

/// Reads the rule of a split. `split_code` is its tag minus [`FIRST_SPLIT_TAG`].
#[inline]
fn read_split(reader: &mut ByteReader, split_code: u64, header: &TreeHeader) -> Result<Split> {
    let feature = split_code / 2 / RULE_KIND_COUNT;
    let rule_kind = split_code / 2 % RULE_KIND_COUNT;
    require_valid(
        feature < header.feature_count as u64,
        "a split's feature index is out of range",
    )?;
    let rule = match rule_kind {
        RULE_THRESHOLD_F32 => SplitRule::ThresholdF32(f32::from_le_bytes(reader.read_array()?)),
        RULE_THRESHOLD_F64 => SplitRule::ThresholdF64(reader.read_f64()?),
        _ => SplitRule::Categories {
            non_default_categories: read_categories(reader)?,
            default_categories: if header.splits_missing_fractionally {
                read_categories(reader)?
            } else {
                Vec::new()
            },
        },
    };
    let is_nan = matches!(rule, SplitRule::ThresholdF32(threshold) if threshold.is_nan())
        || matches!(rule, SplitRule::ThresholdF64(threshold) if threshold.is_nan());
    require_valid(!is_nan, "a threshold is NaN")?;
    Ok(Split { feature: feature as usize, rule, missing_right: split_code & 1 == 1 })
}

fn read_categories(reader: &mut ByteReader) -> Result<Vec<u32>> {
    let mut categories = Vec::new();
    read_ascending(reader, u32::MAX.into(), |category| categories.push(category))?;
    Ok(categories)
}

/// Reads a delta-encoded, strictly ascending sequence of indices below `end`.
fn read_ascending(reader: &mut ByteReader, end: u64, mut visit: impl FnMut(u32)) -> Result<()> {
    let mut min_index = 0u64;
    for _ in 0..reader.read_length()? {
        let index = min_index.saturating_add(reader.read_varint()?);
        require_valid(index < end, "a class or category index is out of range")?;
        visit(index as u32);
        min_index = index + 1;
    }
    Ok(())
}
