//! Invalid bytes are rejected, or decode to a model that is safe to use.

use std::cell::Cell;

use super::bounded_load::load_and_exercise;
use crate::bytes::{ByteReader, ByteWriter};
use crate::error::Error;
use crate::format::{FORMAT_VERSION, from_bytes};
use crate::model::{Aggregation, Model};
use crate::parallel::Job;
use crate::rng::Rng;
use crate::testing::{ProblemConfig, choose_random, for_random_configs, serialize_model};

/// The version, the baseline length and the tree count of a single-tree model take one byte each.
const MODEL_HEADER_BYTES: usize = 3;

#[test]
fn reader_rejects_truncated_input_and_trailing_bytes() {
    for_random_configs(60, |config| {
        config.row_count = config.row_count.min(25);
        let mut bytes = serialize_model(&config.fit_random_model());
        assert!((0..bytes.len()).all(|prefix_len| !load_and_exercise(&bytes[..prefix_len])));
        bytes.push(0);
        assert!(!load_and_exercise(&bytes));
    });
}

#[test]
fn reader_rejects_newer_format_version() {
    let mut bytes = serialize_model(&ProblemConfig::random(0).fit_random_model());
    bytes[0] = FORMAT_VERSION as u8 + 1;
    let error = from_bytes(&bytes, &Job::inline()).unwrap_err();
    std::assert_matches!(error, Error::Invalid(message) if message.contains("newer rustforest"));
}

/// Replaces, inserts or deletes a few bytes, often using a boundary value.
fn corrupt_bytes(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let offset = rng.next_below(bytes.len() + 1);
    let mut replacement = Vec::new();
    match rng.next_below(5) {
        0 => replacement.push(rng.next_u64() as u8),
        1 => replacement.push(bytes.get(offset).unwrap_or(&0) ^ 1 << rng.next_below(8)),
        2 => {
            let exponent = choose_random(rng, &[0, 1, 5, 16, 28, 31, 32, 63]);
            replacement.write_varint((1 << exponent) - rng.next_below(2) as u64);
        }
        3 => {
            let boundary_values = [0.0, -1.0, 5e-324, f64::MAX, f64::INFINITY, f64::NAN];
            replacement.write_f64(choose_random(rng, &boundary_values));
        }
        _ => {
            let source_offset = rng.next_below(bytes.len());
            replacement.extend(bytes.iter().skip(source_offset).take(rng.next_below(20)));
        }
    }
    let removed_len = choose_random(rng, &[replacement.len(), replacement.len(), 0, 1]);
    bytes.splice(offset..bytes.len().min(offset + removed_len), replacement);
}

#[test]
fn corrupt_input_is_rejected_or_safe_to_use() {
    let accepted_count = Cell::new(0);
    let rejected_count = Cell::new(0);
    for_random_configs(200, |config| {
        config.row_count = config.row_count.min(25);
        let model = config.fit_random_model();
        let rng = &mut config.create_rng(2);
        let model_bytes = serialize_model(&model);
        let single_tree_model = Model::new(model.trees()[..1].to_vec(), Aggregation::Mean).unwrap();
        let single_tree_bytes = serialize_model(&single_tree_model);
        let (model_header, framed_tree) = single_tree_bytes.split_at(MODEL_HEADER_BYTES);
        let mut reader = ByteReader(framed_tree);
        reader.read_varint().unwrap();
        let tree_bytes = reader.0;
        for iteration in 0..400 {
            let corrupts_tree_only = iteration % 4 != 0;
            let mut bytes =
                if corrupts_tree_only { tree_bytes.to_vec() } else { model_bytes.clone() };
            (0..=rng.next_below(3)).for_each(|_| corrupt_bytes(&mut bytes, rng));
            // Without a correct length prefix, most inputs would be rejected before the tree is read.
            if corrupts_tree_only {
                let mut prefix = model_header.to_vec();
                prefix.write_varint(bytes.len() as u64);
                bytes = [prefix, bytes].concat();
            }
            let counter = if load_and_exercise(&bytes) { &accepted_count } else { &rejected_count };
            counter.update(|count| count + 1);
        }
    });
    assert!(accepted_count.get() > 5000, "only {} inputs were accepted", accepted_count.get());
    assert!(rejected_count.get() > 5000, "only {} inputs were rejected", rejected_count.get());
}
