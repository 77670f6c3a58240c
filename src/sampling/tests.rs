//! Tests of bootstrap sampling.

use super::stratum::SMOTE_NEIGHBOR_COUNT;
use super::{BootstrapConfig, BootstrapSampler, DrawMethod};
use crate::parallel::Job;
use crate::rng::RngKey;

#[test]
fn bootstrap_in_bag_fraction_is_about_0_632() {
    let row_count = 100_000;
    let sampler = BootstrapSampler::new(
        row_count,
        BootstrapConfig { stratum_draw_counts: &[row_count], ..BootstrapConfig::default() },
    )
    .unwrap();
    let counts = sampler.draw_counts_inline(RngKey(1));
    let in_bag_count = counts.iter().filter(|&&count| count > 0).count();
    assert_eq!(counts.iter().sum::<u32>() as usize, row_count);
    assert!((in_bag_count as f64 / row_count as f64 - 0.632).abs() < 0.005);
    assert_eq!(
        sampler.find_oob_rows(RngKey(1), &Job::inline()).unwrap().len(),
        row_count - in_bag_count
    );
}

#[test]
fn draw_counts_are_proportional_to_weights() {
    let weights = [0.0, 1.0, 0.01, 6.0, 0.0, 2.99];
    for method in [DrawMethod::PerDraw, DrawMethod::Binomial] {
        let config = BootstrapConfig {
            weights: Some(&weights),
            stratum_draw_counts: &[1_000_000],
            method,
            ..BootstrapConfig::default()
        };
        let counts = BootstrapSampler::new(6, config).unwrap().draw_counts_inline(RngKey(2));
        assert_eq!(counts.iter().sum::<u32>(), 1_000_000);
        for (count, weight) in counts.into_iter().zip(weights) {
            let expected = weight * 100_000.0;
            assert!((f64::from(count) - expected).abs() <= 4.0 * expected.sqrt());
        }
    }
}

#[test]
fn smote_uses_only_nearest_in_bag_neighbors() {
    let strata = Vec::from_iter((0..1000).map(|row| u32::from(row < 10)));
    let neighbor_pairs = Vec::from_iter((0..100).map(|index| [index / 10, index % 10, 1]));
    let base_config = BootstrapConfig {
        strata: Some(&strata),
        stratum_draw_counts: &[990, 10],
        ..BootstrapConfig::default()
    };
    let smote_sampler = BootstrapSampler::new(
        1000,
        BootstrapConfig { oversampled_size: 990, neighbor_pairs: &neighbor_pairs, ..base_config },
    )
    .unwrap();
    for key in (0..20).map(RngKey) {
        let counts = smote_sampler.draw_counts_inline(key);
        assert_eq!(
            counts[..1000],
            BootstrapSampler::new(1000, base_config).unwrap().draw_counts_inline(key)
        );
        assert_eq!(counts[1000..].iter().sum::<u32>(), 980);
        let in_bag_rows = Vec::from_iter((0..10).filter(|&row| counts[row as usize] > 0));
        for (&[source_row, neighbor, _], &count) in neighbor_pairs.iter().zip(&counts[1000..]) {
            let is_nearest =
                in_bag_rows.iter().take(SMOTE_NEIGHBOR_COUNT).any(|&row| row == neighbor);
            assert_eq!(count > 0, is_nearest && in_bag_rows.contains(&source_row));
        }
    }
}

#[test]
fn oob_rows_belong_to_undrawn_groups() {
    let groups = Vec::from_iter((0..300).map(|row| row / 3));
    let strata = Vec::from_iter((0..300).map(|row| u32::from(row % 10 == 0)));
    let config = BootstrapConfig {
        groups: Some(&groups),
        strata: Some(&strata),
        stratum_draw_counts: &[30, 30],
        group_draw_count: 100,
        ..BootstrapConfig::default()
    };
    let sampler = BootstrapSampler::new(300, config).unwrap();
    let counts = sampler.draw_counts_inline(RngKey(3));
    let oob_rows = sampler.find_oob_rows(RngKey(3), &Job::inline()).unwrap();
    assert_eq!(counts.iter().sum::<u32>(), 60);
    assert!(!oob_rows.is_empty());
    assert!(oob_rows.iter().all(|&row| counts[row as usize / 3 * 3..][..3] == [0; 3]));
}
