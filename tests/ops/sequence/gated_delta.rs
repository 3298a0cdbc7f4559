//! The gated delta rule, against its recurrence.

use super::folded::{Breadth, Folded, folded_cases};
use crate::harness::*;

folded_cases! {
    whole_and_broken_chunks: scanned() on Audit for "delta_1", "delta_64", "delta_65";
    more_chunks_than_a_launch_takes: scanned() on Fast for "delta_long";
    halves_and_views: scanned() on Halves for "delta_65";
    odd_sizes_and_shared_keys: scanned() on Smallest for "delta_odd";
    the_sizes_of_a_real_head: scanned() on Fast for "delta_wide";
    a_fast_decay_keeps_its_digits: scanned() on Audit for "delta_fleeting";
}

fn scanned<T: Value + Float>(mut case: Folded) -> Result<()> {
    let (q, k, v) = (case.get::<T>("q")?, case.get("k")?, case.get("v")?);
    let (log_decay, beta, state) = (case.get("log_decay")?, case.get("beta")?, case.optional("state")?);
    let (y, last) = q.gated_delta_rule(&k, &v, &log_decay, &beta, state.as_ref())?;
    case.check(&[y.cast()?, last])
}

#[test]
fn bad_arguments_are_refused() {
    let (x, gate, wide) = (ones([2, 3, 2, 4]), ones([2, 3, 2]), ones([2, 3, 2, 129]));
    refused!(x.gated_delta_rule(&x, &ones([2, 3, 3, 4]), &gate, &gate, None), Shape, "gated_delta_rule");
    refused!(x.gated_delta_rule(&x, &x, &ones([2, 3]), &gate, None), Shape, "gated_delta_rule");
    refused!(x.gated_delta_rule(&x, &x, &gate, &gate, &ones([2, 2, 4, 5])), Shape, "gated_delta_rule");
    refused!(x.gated_delta_rule(&elsewhere([2, 3, 2, 4]), &x, &gate, &gate, None), WrongDevice, "gated_delta_rule");
    refused!(wide.gated_delta_rule(&wide, &x, &gate, &gate, None), Limit, "gated_delta_rule");
}
